"""The escrow feature's commands."""
