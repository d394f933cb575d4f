"""The log's format, and everything that checks a log without trusting its server."""
