"""Solana, and tokens of its original Token program. A block's number is its slot."""
