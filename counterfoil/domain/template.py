"""Templates: named, versioned movements and conditions, with parameters."""

from collections.abc import Mapping
from functools import lru_cache
from re import compile as compile_pattern
from typing import Annotated, Any, ClassVar, Literal

from msgspec import Meta, Struct, field

from counterfoil.domain.errors import InvalidInputError
from counterfoil.domain.model import (
    Aggregate,
    Event,
    Id,
    LedgerState,
    RecordedEvent,
    State,
    Time,
    derive_id,
)
from counterfoil.domain.movement import (
    PLACEHOLDER,
    Conditions,
    Definition,
    Movements,
    check_leg_count,
    iterate_values,
    parse_amount,
)

MAX_PARAMETERS = 64

_SEGMENT_CEILING = 10**254
_IS_CANONICAL = {
    "segment": compile_pattern(r"(?!\s)[^:\x00-\x1f\x7f\ud800-\udfff]{1,255}(?<!\s)").fullmatch,
    "amount": compile_pattern(r"(?:0|[1-9][0-9]{0,37})(?:\.[0-9]{1,18})?").fullmatch,
}
"""By parameter type: whether a text is a valid value that is recorded unchanged."""


@lru_cache(maxsize=1024)
def derive_template_id(name: str) -> Id:
    return derive_id("template", name)


def format_version_key(name: str, version: int) -> str:
    return f"template:{name}:{version}"


class TemplateDefinition(Definition, frozen=True):
    """`parameters` maps each name to "amount" or "segment". `{name}` stands for its value."""

    movements: Movements
    parameters: Annotated[
        dict[str, Literal["amount", "segment"]], Meta(max_length=MAX_PARAMETERS)
    ] = field(default_factory=dict)
    conditions: Conditions = field(default_factory=list)

    def __post_init__(self) -> None:
        check_leg_count(self.movements)

    def check_placeholders(self) -> None:
        """Raise unless each placeholder is a parameter of the right type, and each is used."""
        used_names: set[str] = set()
        for path, field_name, value in iterate_values(self.movements, self.conditions):
            expected_type = "segment" if field_name in ("wallet", "currency") else "amount"
            if not isinstance(value, str):
                if value < 0 and not path.startswith("conditions"):
                    raise InvalidInputError.for_field(path, "must be zero or more")
                continue
            if set(PLACEHOLDER.sub("", value)) & set("{}"):
                raise InvalidInputError.for_field(path, "has a brace that is not in {parameter}")
            for name in PLACEHOLDER.findall(value):
                if (parameter_type := self.parameters.get(name)) != expected_type:
                    reason = f"is of type {parameter_type}" if parameter_type else "is not declared"
                    raise InvalidInputError.for_field(
                        path, f"needs a parameter of type {expected_type}, but {name} {reason}"
                    )
                used_names.add(name)
        if unused_names := self.parameters.keys() - used_names:
            raise InvalidInputError.for_field(f"parameters.{min(unused_names)[:64]}", "is not used")

    def bind_parameters(self, raw_values: Mapping[str, Any]) -> dict[str, str]:
        """Return the text of each parameter's value. Raise unless they match the declaration."""
        if raw_values.keys() != self.parameters.keys():
            name = min(raw_values.keys() ^ self.parameters.keys())
            reason = "is required" if name in self.parameters else "is not in the template"
            raise InvalidInputError.for_field(f"parameters.{name[:64]}", reason)
        values = {}
        for name, parameter_type in self.parameters.items():
            raw_value = raw_values[name]
            if type(raw_value) is str and _IS_CANONICAL[parameter_type](raw_value):
                values[name] = raw_value
            elif parameter_type == "amount":
                values[name] = f"{parse_amount(raw_value, f'parameters.{name}'):f}"
            elif type(raw_value) is int and abs(raw_value) < _SEGMENT_CEILING:
                values[name] = str(raw_value)
            else:
                raise InvalidInputError.for_field(
                    f"parameters.{name}",
                    "must be one segment of a wallet's name: no colon, and no space at either end",
                )
        return values


class TemplateUse(Struct, frozen=True, gc=False):
    """The template that a transaction or a hold follows."""

    name: str
    version: int
    parameters: dict[str, str]


class Template(Aggregate, frozen=True, kw_only=True):
    """The latest version of a template. Its `version` is the stream's."""

    name: str
    definition: TemplateDefinition
    stored_at: Time

    def aliases(self) -> tuple[str, ...]:
        return (f"templates:{self.name}",)


class TemplateVersion(State, frozen=True):
    """Any version of a template, for the holds that were placed under it."""

    definition: TemplateDefinition
    stored_at: Time


class TemplateStored(Event, frozen=True):
    topic: ClassVar[str] = "template.stored"
    name: str
    definition: TemplateDefinition

    def evolve(self, before: Template | None, record: RecordedEvent[Any]) -> Template:
        return Template(
            id=record.stream, name=self.name, definition=self.definition, stored_at=record.at
        )

    def apply(self, ledger_state: LedgerState, record: RecordedEvent[Any]) -> None:
        """Validate the stream id and placeholders; also store a `TemplateVersion`."""
        if record.stream != derive_template_id(self.name):
            raise InvalidInputError(f"stream {record.stream} is not that of template {self.name}")
        self.definition.check_placeholders()
        Event.apply(self, ledger_state, record)
        key = format_version_key(self.name, record.version)
        ledger_state.put(key, TemplateVersion(self.definition, record.at))


def get_definition(ledger_state: LedgerState, use: TemplateUse) -> TemplateDefinition:
    """Return the version of the template that `use` names."""
    state = ledger_state.states[format_version_key(use.name, use.version)]
    if not isinstance(state, TemplateVersion):
        raise InvalidInputError(f"template {use.name} has no version {use.version}")
    return state.definition
