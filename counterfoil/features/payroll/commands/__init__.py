"""The payroll feature's commands."""
