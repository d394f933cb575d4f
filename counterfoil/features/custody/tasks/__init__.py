"""The listener, the payout sender, sweeps and reconciliation."""
