"""Passwords, one-time codes, tokens and sessions."""
