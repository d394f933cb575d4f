"""The escrow feature's aggregates, events and rules."""
