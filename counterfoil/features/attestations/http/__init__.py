"""The attestations feature's routes."""
