"""Installs the server executables in a cache directory."""

import logging
import os
import shutil
import subprocess
import sys
from pathlib import Path

import platformdirs

from counterfoil.infra.embedded import locks
from counterfoil.infra.embedded.errors import EmbeddedError, translate_os_errors

log = logging.getLogger(__name__)

POSTGRES_MAJOR = 18  # A data directory opens only with the major version that created it.
PACKAGES = (f"postgresql={POSTGRES_MAJOR}", "valkey-server")
# Root's own cache is inaccessible to the unprivileged user that runs its servers.
ROOT_CACHE = Path("/var/cache/counterfoil")
INSTALL_TIMEOUT_S = 1800
DOWNLOAD_SCRIPT = Path(__file__).with_name("download.py")


def ensure_bin_directory() -> Path:
    """Return the directory of `postgres`, `psql`, `pgbench` and `valkey-server`.

    Install them on first use.
    """
    cache_directory = (
        ROOT_CACHE if os.geteuid() == 0 else platformdirs.user_cache_path("counterfoil")
    )
    prefix = cache_directory / f"servers-{POSTGRES_MAJOR}"
    # The programs have their prefix written into them, so they cannot be renamed into place.
    completion_marker = prefix / ".complete"
    with translate_os_errors(f"cannot install Postgres and Valkey in {cache_directory}"):
        if not completion_marker.exists():
            _create_directory(cache_directory)
            with locks.lock_exclusive(cache_directory / "install.lock") as lock_fd:
                if not completion_marker.exists():
                    _install_servers(prefix, lock_fd)
                    completion_marker.touch()
    return prefix / "bin"


def _create_directory(directory: Path) -> None:
    if not directory.exists():
        _create_directory(directory.parent)
        directory.mkdir(exist_ok=True)
        if os.geteuid() == 0:
            directory.chmod(0o755)  # Whatever the umask, the servers' user needs access.


def _install_servers(prefix: Path, lock_fd: int) -> None:
    """Delete `prefix`, then install `PACKAGES` there in a subprocess that inherits `lock_fd`."""
    log.info("installing Postgres and Valkey from conda-forge in %s", prefix)
    shutil.rmtree(prefix, ignore_errors=True)
    # A subprocess has its own umask and event loop, and holds the lock if we are killed.
    try:
        result = subprocess.run(
            [sys.executable, "-P", DOWNLOAD_SCRIPT, prefix, *PACKAGES],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            umask=0o022,
            pass_fds=[lock_fd],
            timeout=INSTALL_TIMEOUT_S,
        )
        if result.returncode == 0:
            return
        reason = result.stderr.strip()
    except subprocess.TimeoutExpired:
        reason = "the download timed out"
    raise EmbeddedError(
        f"cannot install Postgres and Valkey from conda-forge: {reason}\n"
        "Check the network, or set DATABASE_URL and REDIS_URL to use servers of your own."
    )
