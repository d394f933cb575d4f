"""Reads settings from the environment or `.env`, or from the files and secrets that those name."""

from collections.abc import Collection, Mapping
from difflib import get_close_matches
from secrets import token_urlsafe
from typing import Any, Literal, get_args, get_origin

import msgspec
from msgspec import Struct
from msgspec.structs import FieldInfo

from counterfoil.infra import durable
from counterfoil.infra.settings.checks import check_settings
from counterfoil.infra.settings.declared import (
    PREFIX,
    BadSetting,
    FeatureSettings,
    Settings,
    get_variable_name,
)
from counterfoil.infra.settings.env_file import read_env_file
from counterfoil.infra.settings.sources import SOURCES, UnreadableSourceError


def read_features_setting(environ: Mapping[str, str]) -> str | None:
    """Return the value of `COUNTERFOIL_FEATURES`, which determines what other settings exist."""
    name = get_variable_name("features")
    return _read_values(environ, [name]).get(name)


def load(environ: Mapping[str, str], section_types: Collection[type[FeatureSettings]]) -> Settings:
    """Load and validate the settings. `environ` takes precedence over `.env`."""
    settings_types: list[type[Struct]] = [Settings, *section_types]
    names = [field.encode_name for cls in settings_types for field in _get_fields(cls)]
    raw_values = _read_values(environ, names)
    for name in sorted(raw_values.keys() - names):
        _check_foreign_name(name, names)
    sections = tuple(cls(**_convert_values(cls, raw_values)) for cls in section_types)
    settings = Settings(**_convert_values(Settings, raw_values), sections=sections)
    check_settings(settings)
    for section in sections:
        section.check(settings)
    return settings


def _get_fields(settings_type: type[Struct]) -> list[FieldInfo]:
    """Return the fields that are read from variables: all except `sections`."""
    return [field for field in msgspec.structs.fields(settings_type) if field.name != "sections"]


def _read_values(environ: Mapping[str, str], names: Collection[str]) -> dict[str, str]:
    """Return the non-empty variables, with the references of the settings `names` resolved."""
    variable_names = {name + suffix for name in names for suffix in ("", *SOURCES)}
    variables = {**read_env_file(variable_names), **environ}
    return _resolve_references({name: value for name, value in variables.items() if value}, names)


def _convert_values(settings_type: type[Struct], raw_values: Mapping[str, str]) -> dict[str, Any]:
    return {
        field.name: _convert_value(field.encode_name, raw_values[field.encode_name], field.type)
        for field in _get_fields(settings_type)
        if field.encode_name in raw_values
    }


def _convert_value(name: str, raw_value: str, value_type: Any) -> Any:
    if get_origin(value_type) is Literal:
        choices = {choice.casefold(): choice for choice in get_args(value_type)}
        if (choice := choices.get(raw_value.casefold())) is None:
            raise BadSetting(f"{name} is not valid: expected one of {', '.join(choices.values())}")
        return choice
    try:
        return msgspec.convert(raw_value, value_type, strict=False)
    except msgspec.ValidationError as error:
        raise BadSetting(f"{name} is not valid: {error}") from None


def _check_foreign_name(name: str, setting_names: Collection[str]) -> None:
    """Raise if `name` has the prefix of a setting, or is a setting with a misspelt prefix."""
    prefix, _, suffix = name.upper().partition("_")
    if name.upper().startswith(PREFIX) or (
        PREFIX + suffix in setting_names and get_close_matches(f"{prefix}_", [PREFIX], cutoff=0.8)
    ):
        similar_names = get_close_matches(name.upper(), setting_names, n=1)
        candidates = [suffix] if suffix in setting_names else similar_names or setting_names
        raise BadSetting(f"{name} is not a setting: did you mean {' or '.join(candidates)}?")


def load_secret(settings: Settings, *, create: bool) -> str | None:
    """Return `settings.secret`, or else the data directory's, generating it if `create` is set."""
    if settings.secret:
        return settings.secret
    path = settings.data_path / "secret"
    if create and not path.exists():
        durable.write_once(path, token_urlsafe(32) + "\n")
    return path.read_text().strip() if path.exists() else None


def _resolve_references(
    raw_values: Mapping[str, str], setting_names: Collection[str]
) -> dict[str, str]:
    """Resolve NAME_FILE and NAME_AWS variables. Precedence is NAME, NAME_FILE, then NAME_AWS."""
    values = dict(raw_values)
    for name in setting_names:
        for suffix, fetch in SOURCES.items():
            if (reference := values.pop(name + suffix, None)) and name not in values:
                try:
                    values[name] = fetch(reference)
                except UnreadableSourceError as error:
                    raise BadSetting(f"{name}{suffix} cannot be read: {error}") from None
                if not values[name]:
                    raise BadSetting(f"the value that {name}{suffix} refers to is empty")
    return values
