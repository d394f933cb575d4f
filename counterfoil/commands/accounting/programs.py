"""What transactions and holds share: movements or a template, and conditions."""

from collections.abc import Container, Iterator, Mapping, Sequence
from functools import partial
from typing import Annotated, Any

from msgspec import Meta

from counterfoil.commands import fields
from counterfoil.commands.accounting.chart import find_wallet, get_or_open_wallet
from counterfoil.commands.write_path.unit_of_work import Command, UnitOfWork
from counterfoil.domain.errors import DomainError, InvalidValueError
from counterfoil.domain.model import Id, LedgerState, make_not_found_error
from counterfoil.domain.movement import Condition, Conditions, Movement, Movements, check_leg_count
from counterfoil.domain.splitting import (
    Reserve,
    Splitter,
    check_conditions,
    iterate_movement_keys,
    resolve_wallet_key,
)
from counterfoil.domain.template import (
    MAX_PARAMETERS,
    Template,
    TemplateDefinition,
    TemplateUse,
    derive_template_id,
)
from counterfoil.domain.wallet import get_wallet_key

ParameterValues = Annotated[
    dict[str, Any], Meta(max_length=MAX_PARAMETERS, description="Strings or numbers, by name.")
]


class Program(Command, kw_only=True):
    movements: Movements | None = None
    template: fields.TemplateName | None = None
    parameters: ParameterValues | None = None
    conditions: Conditions | None = None

    def check_one_form(self, *has_other_forms: bool, other_names: str) -> None:
        """Require exactly one of `movements`, `template` and the subclass's own forms."""
        form_count = sum((self.movements is not None, self.template is not None, *has_other_forms))
        if form_count != 1:
            raise InvalidValueError(
                f"give one of {other_names}, movements and template",
                field=None if form_count else other_names.partition(",")[0],
            )
        if self.parameters is not None and self.template is None:
            raise InvalidValueError.for_field("parameters", "go with a template")
        if self.movements:
            check_leg_count(self.movements)

    def find_template_name(self, ledger_state: LedgerState) -> str | None:
        return self.template

    def find_balance_query(self) -> str | None:
        return "conditions" if self.conditions else None

    def iterate_program_keys(self, ledger_state: LedgerState) -> Iterator[str]:
        """Yield the state keys of the template and of the wallets, for prefetching."""
        yield from (get_wallet_key(condition.wallet) for condition in self.conditions or ())
        movements, parameters = self.movements or [], None
        if self.template:
            yield derive_template_id(self.template)
            try:
                definition, use = self.bind_template(ledger_state)
            except DomainError:
                return
            movements, parameters = definition.movements, use.parameters
            for condition in definition.conditions:
                yield resolve_wallet_key(condition.wallet, parameters)
        yield from iterate_movement_keys(movements, parameters)

    def bind_template(self, ledger_state: LedgerState) -> tuple[TemplateDefinition, TemplateUse]:
        """Return the latest version of `template`, and its use with `parameters`."""
        assert self.template
        template = ledger_state.find(Template, derive_template_id(self.template))
        if template is None:
            raise make_not_found_error(Template, self.template).with_field("template")
        parameters = template.definition.bind_parameters(self.parameters or {})
        return template.definition, TemplateUse(template.name, template.version, parameters)


def split_movements(
    unit_of_work: UnitOfWork,
    movements: Sequence[Movement],
    use: TemplateUse | None = None,
    reserve: Reserve | None = None,
) -> Splitter:
    """Apply `movements`, which are those of `use` if it is set, opening the wallets they name."""
    parameters = use.parameters if use else None
    splitter = Splitter(
        unit_of_work, partial(get_or_open_wallet, unit_of_work), parameters, reserve
    )
    try:
        splitter.apply_movements(movements)
    except DomainError as error:
        raise _attribute_to_template(error, use) from None
    return splitter


def require_conditions(
    unit_of_work: UnitOfWork,
    conditions: Sequence[Condition],
    use: TemplateUse | None = None,
    covered_ids: Container[Id] = (),
    wallet_ids: Mapping[str, Id] | None = None,
) -> None:
    """Raise for the first false condition. `conditions` are those of `use`, if it is set."""
    parameters = use.parameters if use else None
    try:
        check_conditions(
            unit_of_work,
            partial(find_wallet, unit_of_work),
            conditions,
            parameters,
            covered_ids,
            wallet_ids,
        )
    except DomainError as error:
        raise _attribute_to_template(error, use) from None


def _attribute_to_template(error: DomainError, use: TemplateUse | None) -> DomainError:
    """Move a path inside the template to `details`, because `field` is a path in the request."""
    if use and error.field and not error.field.startswith("parameters."):
        error.details |= {"template": use.name, "templateField": error.field}
        error.field = None
    return error
