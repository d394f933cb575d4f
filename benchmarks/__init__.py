"""Benchmarks of a real server, beside pgledger on the same Postgres."""
