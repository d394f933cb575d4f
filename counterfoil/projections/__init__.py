"""The read models: each one's tables, projector and queries."""
