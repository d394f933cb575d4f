"""Commands that configure FX, and issue and use quotes."""
