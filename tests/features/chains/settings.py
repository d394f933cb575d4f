"""Builds the settings of the features that use chains."""

import json

from msgspec.structs import replace

from counterfoil.bootstrap import load_features


def replace_settings(settings, **values):
    """Like `replace`, but each of `values` goes to the section that declares its field."""
    sections = []
    for section_type in load_features(None).collect(lambda feature: feature.settings):
        names = values.keys() & section_type.__struct_fields__
        section_values = {name: values.pop(name) for name in names}
        sections.append(replace(settings.get_section(section_type), **section_values))
    return replace(settings, sections=tuple(sections), **values)


def _format_inline(value):
    if isinstance(value, dict):
        return (
            "{" + ", ".join(f"{key} = {_format_inline(item)}" for key, item in value.items()) + "}"
        )
    if isinstance(value, list):
        return "[" + ", ".join(map(_format_inline, value)) + "]"
    return json.dumps(value)


def format_chains_toml(*chains):
    return f"chains = {_format_inline(list(chains))}"
