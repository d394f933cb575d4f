"""Posting a CSV file of transfers or journal lines: read, rehearse, and only then post."""
