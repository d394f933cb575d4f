"""Storing templates."""

from decimal import Decimal
from typing import Annotated

from msgspec import Meta

from counterfoil.commands import fields
from counterfoil.commands.accounting.assets import get_or_register_asset
from counterfoil.commands.write_path.unchanged import UnchangedError
from counterfoil.commands.write_path.unit_of_work import Command, Input, UnitOfWork
from counterfoil.domain.errors import DomainError
from counterfoil.domain.money import Unit
from counterfoil.domain.movement import PLACEHOLDER, Movement, iterate_values
from counterfoil.domain.template import (
    Template,
    TemplateDefinition,
    TemplateStored,
    derive_template_id,
)

Version = Annotated[int, Meta(ge=1, le=2**31)]


class TemplateSelector(Input):
    """Validates a name and a version that are not part of a request's body."""

    name: fields.TemplateName
    version: Version | None = None


class StoreTemplate(Command):
    name: fields.TemplateName
    definition: TemplateDefinition

    def decide(self, unit_of_work: UnitOfWork) -> None:
        """Store a new version and register its currencies, or raise `UnchangedError`."""
        stream = derive_template_id(self.name)
        template = unit_of_work.find(Template, stream)
        if template and template.definition == self.definition:
            raise UnchangedError(template)
        self.definition.check_placeholders()
        for index, movement in enumerate(self.definition.movements):
            if PLACEHOLDER.fullmatch(movement.currency):
                continue
            try:
                currency = fields.currency(movement.currency)
                check_amounts(movement, get_or_register_asset(unit_of_work, currency).unit)
            except DomainError as error:
                raise error.prefix_path(f"movements[{index}]") from None
        unit_of_work.extend(stream, TemplateStored(self.name, self.definition))


def check_amounts(movement: Movement, unit: Unit) -> None:
    """Raise if a literal amount of `movement` has more decimals than `unit`."""
    for path, _, value in iterate_values([movement], []):
        if isinstance(value, Decimal):
            unit.to_minor(value, path.partition(".")[2], zero=True)
