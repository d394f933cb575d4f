from contextlib import nullcontext

import click
import pytest
from msgspec.structs import replace

from benchmarks.measurement import InvalidRunError
from benchmarks.survey import commands, report, routes
from benchmarks.survey.__main__ import list_probes
from benchmarks.survey.probe import Probe, Timing, Untimed, measure_probe
from counterfoil.cli.main import main
from tests.support.catalogs import PAGES, ROUTES


def test_every_route_group_page_and_command_is_timed_or_left_out_on_purpose():
    planned = list_probes()
    assert [each for each in planned if isinstance(each, Untimed) and not each.foreseen] == []
    assert {each.group for each in planned if isinstance(each, Probe)} >= {r.tag for r in ROUTES}
    names = {each.name for each in planned}
    assert names >= {f"GET {route.path}" for route in ROUTES if route.method == "GET"}
    assert names >= {f"page {page.path}" for page in PAGES if page.method == "GET"}
    assert {"backup", "audit verify", "users reset-totp"} <= set(commands.list_command_names())


def test_a_new_command_is_named_as_not_timed(monkeypatch):
    monkeypatch.setitem(main.get_command(None, "users").commands, "sho", click.Command("sho"))
    unknown = [each for each in commands.build_command_probes() if isinstance(each, Untimed)]
    assert [each.name for each in unknown if not each.foreseen] == ["counterfoil users sho"]


def test_so_is_a_new_group_of_writes(monkeypatch):
    loans = replace(ROUTES[0], method="POST", path="/loans", tag="Loans")
    monkeypatch.setattr(routes, "ROUTES", (*ROUTES, loans))
    assert [each.group for each in routes.build_write_probes() if isinstance(each, Untimed)] == [
        "Loans"
    ]


def test_one_refusal_leaves_a_probe_with_no_time():
    answers = iter([True] * 5 + [False])

    def work():
        if not next(answers):
            raise InvalidRunError("answered 503")

    probe = Probe("Holds", "GET /ledger/holds", lambda site: nullcontext(work))
    assert measure_probe(probe, ["usual", "tenfold"], 9) == Untimed(
        probe.group, probe.name, "answered 503"
    )


@pytest.mark.parametrize("order", [1, -1])
def test_the_report_puts_what_grows_most_first(order):
    timings = [Timing("Holds", "slow", 100, 110), Timing("Holds", "growing", 1, 8)][::order]
    lines = report.format_report(
        timings, [Untimed("Commands", "serve", "it does not end")]
    ).splitlines()
    assert lines[1].split() == ["1.0", "8.0", "8.0", "growing"]
    assert lines[5].split() == ["Holds", "2", "50.5", "59.0", "8.0", "110.0", "slow"]
    assert lines[-1].strip() == "serve: it does not end"
