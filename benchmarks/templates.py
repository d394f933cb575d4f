"""Compare a four-leg template with the same entries sent directly, alternating in one run."""

import json
from dataclasses import asdict, dataclass

import click

from benchmarks import machine, options
from benchmarks.ledger import Ledger, make_credit, make_debit, start_funded_ledger
from benchmarks.measurement import InvalidRunError, Run, Summary, Workload, summarise_runs
from benchmarks.postgres import Database

ACCOUNT_COUNT = 1_000
TARGET_RATIO = 0.7
CASES = {"single": Workload(clients=64), "batch": Workload(clients=4, batch_size=1000)}
TEMPLATE = {
    "parameters": {"buyer": "segment", "seller": "segment", "amount": "amount"},
    "movements": [
        {
            "currency": "EUR",
            "amount": "{amount}",
            "from": [{"wallet": "customers:{buyer}"}],
            "to": [
                {"wallet": "income:delivery", "fixed": "0.20"},
                {"wallet": "income:commission", "share": "15%"},
                {"wallet": "customers:{seller}", "remainder": True},
            ],
        }
    ],
}


@dataclass(frozen=True)
class Comparison:
    template: Summary
    entries: Summary
    ratio: float


def configure_ledger(ledger: Ledger) -> dict[str, str]:
    """Store the chart and the template. Return each form's JSON fields, with `%s` for a party."""
    patterns = ["customers:{id}", "income:{name}"]
    patterns += [f"groups:{index}:{{id}}" for index in range(ACCOUNT_COUNT - len(patterns))]
    ledger.server.call("PUT", "/ledger/chart", {"accounts": [{"pattern": p} for p in patterns]})
    ledger.server.call("PUT", "/ledger/templates/order", TEMPLATE)

    def build_order(buyer: str, seller: str) -> dict[str, object]:
        parameters = {"buyer": buyer, "seller": seller, "amount": "1.00"}
        return {"template": "order", "parameters": parameters}

    legs = ledger.server.call("POST", "/ledger/transactions", build_order("0", "1"))["entries"]
    entries = [
        make_debit("%s", "1.00"),
        make_credit(legs[1]["walletId"], "0.20"),
        make_credit(legs[2]["walletId"], "0.12"),
        make_credit("%s", "0.68"),
    ]
    if [leg["amount"] for leg in legs] != [entry["amount"] for entry in entries]:
        raise InvalidRunError(f"the template posted {legs}, expected {entries}")
    bodies = {"template": build_order("%s", "%s"), "entries": {"entries": entries}}
    return {form: json.dumps(body, separators=(",", ":"))[1:-1] for form, body in bodies.items()}


def compare_forms(
    postgres: Database, workload: Workload, *, seconds: int, rounds: int, workers: int | None
) -> Comparison:
    """Give each run a new ledger, so that neither form writes to larger indexes."""
    runs: dict[str, list[Run]] = {"template": [], "entries": []}
    for _ in range(rounds):
        for form, form_runs in runs.items():
            with start_funded_ledger(postgres, fee=False, workers=workers) as ledger:
                params = {"form": form, "fields": configure_ledger(ledger)[form]}
                form_runs.append(ledger.measure(workload, seconds, "order", params))
            click.echo(f"  {form}: {form_runs[-1].rate:,.0f}/s", err=True)
    template, entries = map(summarise_runs, runs.values())
    return Comparison(template, entries, template.rate / entries.rate)


@click.command(help=__doc__)
@options.pgledger_url
@options.seconds
@options.rounds
@options.workers
@click.option("--only", type=click.Choice(list(CASES)), multiple=True, help="May be repeated.")
@options.as_json
def main(
    postgres: Database,
    seconds: int,
    rounds: int,
    workers: int | None,
    only: tuple[str, ...],
    as_json: bool,
) -> None:
    results = {
        case: compare_forms(postgres, CASES[case], seconds=seconds, rounds=rounds, workers=workers)
        for case in only or CASES
    }
    if as_json:
        report = {"setup": machine.describe_host(postgres), "cases": results}
        click.echo(json.dumps(report, default=asdict, indent=2))
        return
    for case, result in results.items():
        click.echo(
            f"{case}: template {result.template.rate:,.0f}/s, entries {result.entries.rate:,.0f}/s,"
            f" ratio {result.ratio:.2f} (target {TARGET_RATIO}),"
            f" {result.template.failures + result.entries.failures} failed"
        )


if __name__ == "__main__":
    main()
