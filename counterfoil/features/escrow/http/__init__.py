"""The escrow feature's routes."""
