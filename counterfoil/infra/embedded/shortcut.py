"""A path to the data directory that is short enough for a Unix socket address."""

import hashlib
import os
from contextlib import suppress
from pathlib import Path

from counterfoil.infra.embedded.errors import EmbeddedError

# macOS allows 103 bytes, and "/postgres/data/.s.PGSQL.5432" takes 28 of them.
MAX_BYTES = 75
# Not TMPDIR, which can be long too, and differs between a terminal and a service.
LINKS = Path("/tmp")
MAX_NAMES = 1000


def acquire_short_path(data_dir: Path) -> Path:
    """Return `data_dir`, or a short symlink to it. Its own permissions protect the sockets."""
    # libpq parses a comma as a host separator.
    if len(bytes(data_dir)) <= MAX_BYTES and "," not in str(data_dir):
        return data_dir
    digest = hashlib.sha256(bytes(data_dir)).hexdigest()[:16]
    for number in range(MAX_NAMES):
        link = LINKS / f"counterfoil-{digest}-{number}"
        if ensure_link(link, data_dir):
            return link
    raise EmbeddedError(f"cannot link to {data_dir} from {LINKS}: choose a shorter data directory")


def ensure_link(link: Path, data_dir: Path) -> bool:
    """Create or touch `link`. Return False if it has another target, or another user owns it."""
    if link == data_dir:
        return True
    with suppress(FileExistsError):
        link.symlink_to(data_dir)
    if link.lstat().st_uid != os.geteuid() or not link.is_symlink() or link.readlink() != data_dir:
        return False
    os.utime(link, follow_symlinks=False)  # Cleaners of /tmp remove what looks old.
    return True


def remove_link(link: Path, data_dir: Path) -> None:
    """Delete the symlink `link`, unless it is `data_dir` itself."""
    if link != data_dir:
        link.unlink(missing_ok=True)
