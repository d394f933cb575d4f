"""On-chain custody: deposits, withdrawals and payouts."""
