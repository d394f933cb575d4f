"""The pages of escrows, and their parts of the console."""
