"""The built-in products. Each is one package that declares a `Feature`."""
