"""The RPC client, and an adapter for each chain family."""
