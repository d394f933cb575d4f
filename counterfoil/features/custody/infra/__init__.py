"""Keys, listener checkpoints and block explorers."""
