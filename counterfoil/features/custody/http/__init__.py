"""The routes for deposits and withdrawals."""
