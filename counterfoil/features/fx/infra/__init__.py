"""Exchange rate providers. A new one needs a `Source`, and an entry in `FxQueries`."""
