"""The attestations feature's aggregates, events and rules."""
