"""The stored names of each released storage version, against those of the current code."""

import pytest

from counterfoil.infra.store.versions import STORAGE_VERSION
from tests.support.catalogs import EVENTS
from tests.upgrade.stored_names import SCHEMA_DIRECTORY, list_stored_names

RELEASED_NAMES = {
    int(path.stem): set(path.read_text().splitlines()) for path in SCHEMA_DIRECTORY.glob("*.txt")
}


@pytest.mark.requires("escrow")
def test_no_released_name_is_removed():
    """The fields of an event with an `upcast` are exempt: `test_frozen.py` checks those."""
    upcast_prefixes = tuple(f"event {event.topic}." for event in EVENTS if event.schema > 1)

    removed_names = set().union(*RELEASED_NAMES.values()) - list_stored_names()

    assert not {name for name in removed_names if not name.startswith(upcast_prefixes)}


def test_a_new_name_needs_a_new_storage_version():
    released_version = max(RELEASED_NAMES)

    added_names = list_stored_names() - RELEASED_NAMES[released_version]

    assert not added_names or released_version < STORAGE_VERSION, "increment STORAGE_VERSION"
