"""The OS user of the servers: the current user, unless that is root, which Postgres rejects."""

import os
import pwd
from pathlib import Path

# Not `nobody`, which other daemons share: they could signal the servers and map their memory.
# This id is in the range that containers map, and neither Debian nor systemd hands it out.
UNPRIVILEGED_ID = 65527


def is_root() -> bool:
    return os.geteuid() == 0


def get_server_uid() -> int:
    """Return `UNPRIVILEGED_ID` if running as root, or else the effective uid."""
    return UNPRIVILEGED_ID if is_root() else os.geteuid()


def get_initdb_uid() -> int:
    """Return the uid for `initdb`, which requires a named user.

    A separate group id prevents other processes of that user from tracing it.
    """
    return pwd.getpwnam("nobody").pw_uid if is_root() else os.geteuid()


def chown_tree(directory: Path, uid: int) -> None:
    """If root, chown `directory` recursively to `uid`: itself last, so an interruption repeats."""
    if is_root() and directory.stat().st_uid != uid:
        for path in [*directory.rglob("*"), directory]:
            os.lchown(path, uid, UNPRIVILEGED_ID)
