"""Checks that all hosts of one ledger use the same Redis, file store and keys."""
