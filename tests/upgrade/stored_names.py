"""Lists every name that events and snapshots store. As a script, it records them for a release."""

from pathlib import Path

from msgspec import inspect

from counterfoil.infra.store.versions import STORAGE_VERSION
from tests.support.catalogs import CATALOG, EVENTS

SCHEMA_DIRECTORY = Path(__file__).with_name("schemas")


def list_stored_names():
    """Return one path for each topic, state tag, field and enum value."""
    roots = {f"event {event.topic}": event for event in EVENTS}
    roots |= {f"state {state.__struct_config__.tag}": state for state in CATALOG.states}
    return {
        path
        for name, root in roots.items()
        for path in _iterate_paths(name, inspect.type_info(root))
    }


def _iterate_paths(path, info):
    yield path
    match info:
        case inspect.StructType(fields=fields, array_like=array_like):
            for index, field in enumerate(fields):
                name = index if array_like else field.encode_name
                yield from _iterate_paths(f"{path}.{name}", field.type)
        case inspect.EnumType(cls=enum):
            yield from (f"{path}={member.value}" for member in enum)
        case inspect.LiteralType(values=values):
            yield from (f"{path}={value}" for value in values)
        case inspect.UnionType(types=members) | inspect.TupleType(item_types=members):
            for member in members:
                yield from _iterate_paths(path, member)
        case inspect.CollectionType(item_type=member) | inspect.DictType(value_type=member):
            yield from _iterate_paths(path, member)


if __name__ == "__main__":
    lines = "".join(f"{name}\n" for name in sorted(list_stored_names()))
    (SCHEMA_DIRECTORY / f"{STORAGE_VERSION}.txt").write_text(lines)
