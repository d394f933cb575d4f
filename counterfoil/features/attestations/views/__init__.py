"""The attestations feature's API representations."""
