"""The rules: immutable state, events, and pure functions that decide and evolve."""
