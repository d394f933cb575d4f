"""A double-entry ledger on Postgres whose books can be proved."""
