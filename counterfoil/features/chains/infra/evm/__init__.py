"""Ethereum, BSC and Polygon."""
