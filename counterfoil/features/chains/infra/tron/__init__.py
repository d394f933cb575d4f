"""Tron, through a node's HTTP API."""
