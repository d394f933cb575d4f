"""Deposits, payouts and their limits."""
