"""`counterfoil audit replay` and `show`: derive state from the live log or an export."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import click
import msgspec

from counterfoil.audit.export import Export
from counterfoil.audit.replay import PageReader, PrivatePartReader, Replay
from counterfoil.audit.story import HistoryEntry, replay_history
from counterfoil.bootstrap import make_sync_container
from counterfoil.cli import environment, output, parameters
from counterfoil.domain.asset import Asset
from counterfoil.domain.errors import NotFoundError
from counterfoil.domain.model import LedgerState, Time
from counterfoil.domain.trial_balance import NetBalance, TrialBalance, build_trial_balance
from counterfoil.domain.wallet import CREDIT_SIGN, Wallet

_PROGRESS_INTERVAL_RECORDS = 10_000


@contextmanager
def _open_log(
    export_directory: Path | None,
) -> Iterator[tuple[PageReader, PrivatePartReader | None, int | None]]:
    """Yield the pages, private parts and length of the live log, or only an export's pages."""
    if export_directory:
        yield Export(export_directory).iterate_pages, None, None
        return
    with environment.open_existing_ledger() as settings, make_sync_container(settings) as container:
        head = container.tail.fetch_head().position
        yield (
            partial(container.tail.iterate_encoded_pages, 0, head),
            container.tail.fetch_private_parts,
            head,
        )


@click.command()
@parameters.export_directory_argument
@click.option(
    "--until",
    type=parameters.parse_position_or_timestamp,
    metavar="POSITION_OR_TIME",
    help="Such as 120 or 2027-01-31T23:59:59Z. The end of the log by default.",
)
@parameters.json_option
def replay(export_directory: Path | None, until: int | Time | None, as_json: bool) -> None:
    """Work out the trial balance from the live log, or from the export in DIR."""
    replayer = Replay(environment.load_catalog())
    with (
        _open_log(export_directory) as (pages, _, length),
        output.show_progress_bar("Replaying", length) as progress,
    ):
        for event in replayer.run(pages, until):
            if event.position % _PROGRESS_INTERVAL_RECORDS == 0:
                progress(event.position)
    report = _compute_trial_balance(replayer.ledger_state)
    if as_json:
        replay_position = {"position": replayer.position, "at": replayer.at or None}
        output.print_json(replay_position | msgspec.to_builtins(report))
    elif replayer.position:
        click.echo(f"The books after record {replayer.position:,}, written at {replayer.at}:\n")
        print_trial_balance(report)
    else:
        click.echo("Nothing had been written by then.")


def print_trial_balance(report: TrialBalance) -> None:
    rows = [
        (wallet.currency, wallet.name, wallet.type.value, wallet.debit, wallet.credit)
        for wallet in report.wallets
    ]
    rows += [(total.currency, "Total", "", total.debit, total.credit) for total in report.totals]
    rows.sort(key=lambda row: row[0])
    output.print_table(["Currency", "Wallet", "Type", "Debit>", "Credit>"], rows)


def _compute_trial_balance(ledger_state: LedgerState) -> TrialBalance:
    states = ledger_state.states.values()
    standings = (
        NetBalance(
            state.id,
            state.name,
            state.asset,
            state.kind,
            CREDIT_SIGN[state.kind] * state.balance_minor,
        )
        for state in states
        if type(state) is Wallet
    )
    units = {state.unit.code: state.unit for state in states if type(state) is Asset}
    return build_trial_balance(standings, units)


@click.command()
@click.argument("aggregate", metavar="ID", type=click.UUID)
@parameters.export_directory_argument
@parameters.json_option
def show(aggregate: object, export_directory: Path | None, as_json: bool) -> None:
    """Tell who did what to a wallet or any other aggregate, and its state after each step."""
    previous_step: HistoryEntry | None = None
    with _open_log(export_directory) as (pages, private_parts, _):
        for step in replay_history(
            str(aggregate), pages, private_parts, environment.load_catalog()
        ):
            if as_json:
                click.echo(("," if previous_step else "[") + _encode_json(step))
            else:
                _print_step(step, previous_step)
            previous_step = step
    if previous_step is None:
        raise NotFoundError(f"the log holds nothing of {aggregate}")
    if as_json:
        click.echo("]")


def _print_step(step: HistoryEntry, previous_step: HistoryEntry | None) -> None:
    click.echo(
        f"{step.position}  {step.at}  {step.topic}  by {output.escape_unprintable(step.actor)}"
    )
    previous_state = previous_step.state if previous_step else None
    changed_fields = {
        name: (step.state or {}).get(name)
        for name in {**(previous_state or {}), **(step.state or {})}
        if (previous_state or {}).get(name) != (step.state or {}).get(name)
    }
    for label, value in (("event", step.data), ("private", step.private), ("now", changed_fields)):
        if value:
            click.echo(f"    {label:<8}{output.escape_unprintable(_encode_json(value))}")


def _encode_json(value: object) -> str:
    return msgspec.json.encode(value).decode()
