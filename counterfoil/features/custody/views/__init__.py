"""Views of deposits, payouts and chains."""
