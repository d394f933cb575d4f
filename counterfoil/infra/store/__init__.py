"""The log and the snapshots, in Postgres."""
