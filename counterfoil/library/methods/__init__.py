"""The methods of `AsyncLedger`, by subject."""
