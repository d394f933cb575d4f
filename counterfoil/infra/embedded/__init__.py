"""Embedded Postgres and Valkey servers, run from a data directory while any process uses them."""

from counterfoil.infra.embedded.errors import EmbeddedError
from counterfoil.infra.embedded.programs import ensure_bin_directory
from counterfoil.infra.embedded.sharing import Servers, run_servers

__all__ = ["EmbeddedError", "Servers", "ensure_bin_directory", "run_servers"]
