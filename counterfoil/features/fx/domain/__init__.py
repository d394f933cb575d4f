"""FX terms, rates and quotes."""
