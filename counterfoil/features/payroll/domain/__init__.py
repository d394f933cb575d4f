"""The payroll feature's aggregates, events and rules."""
