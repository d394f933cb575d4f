"""The writer, and the commands it decides."""
