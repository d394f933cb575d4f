"""Credential commands, and the login operations that execute them."""
