"""A month of invented activity for a demo ledger, made with the commands that clients use.

Every record has the time at which it is written. Journals and transfers are effective earlier.
"""
