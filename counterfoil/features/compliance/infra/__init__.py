"""The Sumsub client, and the sanctions list's parsing, storage and name matching."""
