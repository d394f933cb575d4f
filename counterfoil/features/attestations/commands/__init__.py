"""The attestations feature's commands."""
