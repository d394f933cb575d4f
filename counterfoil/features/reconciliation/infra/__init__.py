"""Reads a bank statement from a CSV file, and verifies it against its own balances and totals."""

from counterfoil.features.reconciliation.infra.reader import Statement, read_statement
from counterfoil.features.reconciliation.infra.rows import MAX_ROWS

__all__ = ["MAX_ROWS", "Statement", "read_statement"]
