"""The escrow feature's API representations."""
