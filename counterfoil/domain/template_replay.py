"""Recomputes a templated transaction or hold from its template, parameters and the ledger state."""

from collections.abc import Container, Mapping

from counterfoil.domain.errors import ConflictError
from counterfoil.domain.model import Id, LedgerState
from counterfoil.domain.splitting import Reserve, Splitter, check_conditions
from counterfoil.domain.template import Template, TemplateUse, derive_template_id, get_definition
from counterfoil.domain.wallet import Wallet


def check_current_version(ledger_state: LedgerState, use: TemplateUse) -> None:
    if use.version != ledger_state.get(Template, derive_template_id(use.name)).version:
        raise make_version_error(use)


def make_version_error(use: TemplateUse) -> ConflictError:
    return ConflictError(f"version {use.version} of template {use.name} does not apply to it")


def make_mismatch_error(use: TemplateUse, field: str) -> ConflictError:
    return ConflictError(
        f"its {field} and overdrafts are not those of template {use.name}, version {use.version}"
    )


def recompute_legs(
    ledger_state: LedgerState, use: TemplateUse, reserve: Reserve | None = None
) -> Splitter:
    """Apply the movements of `use` to wallets that are already open."""
    definition = get_definition(ledger_state, use)
    parameters = definition.bind_parameters(use.parameters)
    splitter = Splitter(
        ledger_state, lambda key, _: ledger_state.get(Wallet, key), parameters, reserve
    )
    splitter.apply_movements(definition.movements)
    return splitter


def check_template_conditions(
    ledger_state: LedgerState,
    use: TemplateUse,
    covered_ids: Container[Id] = (),
    wallet_ids: Mapping[str, Id] | None = None,
) -> None:
    check_conditions(
        ledger_state,
        lambda key: ledger_state.find(Wallet, key),
        get_definition(ledger_state, use).conditions,
        use.parameters,
        covered_ids,
        wallet_ids,
    )
