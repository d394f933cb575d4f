"""`counterfoil status` and `retry`: health of projections and background tasks."""

from datetime import datetime, timedelta
from typing import Any

import click
from msgspec import to_builtins

from counterfoil.audit.checkpoint import parse_checkpoint
from counterfoil.bootstrap import load_settings, make_sync_container
from counterfoil.cli import environment, output, parameters
from counterfoil.container import AsyncContainer, SyncContainer
from counterfoil.infra.background.failures import Failure
from counterfoil.injection import Policies
from counterfoil.views.base import View
from counterfoil.workers import runner
from counterfoil.workers.catalog import list_tasks
from counterfoil.workers.monitoring import MonitoringPolicy, StatusSection

OVERDUE_S = 60


class Follower(View):
    """The position and lag of a sequential consumer of the log."""

    name: str
    position: int
    lag: int
    error: str | None


class Status(View):
    ok: bool
    head: int
    projections: list[Follower]
    sealer: Follower
    paused: bool
    unattended: list[str]
    """The tasks that no process is running."""
    failing: list[Failure]
    clock_error: str | None
    redis_error: str | None
    consumers: dict[str, Follower | None]
    """The features' log consumers. One whose task is disabled is None."""
    sections: list[StatusSection]


@click.command()
@parameters.json_option
def status(as_json: bool) -> None:
    """Show what is behind, paused or failing. Exits 1 if anything has stopped."""
    with (
        environment.prepare_environment(load_settings(), create=False) as prepared,
        make_sync_container(prepared.settings) as container,
    ):
        redis_error = _describe_redis_fault(prepared)
        report = environment.run_with_container(
            prepared.settings, lambda engine: _collect_status(engine, container, redis_error)
        )
    if as_json:
        output.print_json(_flatten_status(report))
    else:
        _print_status(report)
    if not report.ok:
        raise SystemExit(1)


@click.command()
@click.argument("task", required=False)
@click.argument("subject", required=False)
def retry(task: str | None, subject: str | None) -> None:
    """Try failing background work again now: all of it, a task's, or one subject's."""
    count = environment.run_on_ledger(lambda engine: engine.failures.retry(task, subject))
    click.echo(f"{count:,} will be tried again now." if count else "No work is failing.")


def _describe_redis_fault(prepared: environment.Environment) -> str | None:
    """Return the Redis error, if any. A stopped embedded Valkey is none: `serve` starts it."""
    if redis_url := prepared.settings.redis_url:
        return environment.describe_redis_fault(redis_url)
    is_frozen = prepared.servers and prepared.servers.is_valkey_frozen()
    return "the embedded Valkey does not answer" if is_frozen else None


async def _collect_status(
    engine: AsyncContainer, container: SyncContainer, redis_error: str | None
) -> Status:
    status_by_schema, note = (
        container.tracking.fetch_statuses(),
        container.checkpoint_signer.fetch_latest_checkpoint(),
    )
    cursor_positions = await engine.cursors.fetch_positions()
    head = await engine.log.fetch_head_position()  # Read last, so that no position exceeds it.
    overdue_before = datetime.fromisoformat(await engine.log.fetch_time()) - timedelta(
        seconds=OVERDUE_S
    )

    async def get_consumer_status(name: str, position: int, error: str | None = None) -> Follower:
        for next_record in await engine.log.fetch_events([position + 1]):
            if not error and datetime.fromisoformat(next_record.at) < overdue_before:
                error = f"its next record has waited since {next_record.at}"
        return Follower(name, position, head - position, error)

    projections = [
        await get_consumer_status(projection.name, *status_by_schema[projection.schema])
        for projection in engine.features.projections
    ]
    sealer = await get_consumer_status("sealer", parse_checkpoint(note).size if note else 0)
    running_tasks = await runner.fetch_running_task_names(engine, list_tasks(engine.features))
    expected_tasks = {
        task.name for task in list_tasks(engine.features) if task.is_enabled(engine.settings)
    } | running_tasks
    policies = engine.get(Policies[MonitoringPolicy])
    consumers = {
        name: await get_consumer_status(task_name, cursor_positions.get(cursor_name, 0))
        if task_name in expected_tasks
        else None
        for policy in policies
        for name, (task_name, cursor_name) in policy.log_consumers.items()
    }
    sections = [section for policy in policies for section in await policy.fetch_status_sections()]
    paused, failing = await engine.effects.is_paused(), await engine.failures.list_most_retried()
    errors = [
        consumer.error for consumer in (*projections, sealer, *consumers.values()) if consumer
    ]
    errors += [clock_error := await engine.clock.describe_fault(), redis_error]
    ok = not (any(errors) or paused or expected_tasks - running_tasks or failing)
    return Status(
        ok and all(section.is_healthy for section in sections),
        head,
        projections,
        sealer,
        paused,
        sorted(expected_tasks - running_tasks),
        failing,
        clock_error,
        redis_error,
        consumers,
        sections,
    )


def _flatten_status(report: Status) -> dict[str, object]:
    """Return the JSON form of `report`, in which each consumer and section is a top-level key."""
    document: dict[str, Any] = to_builtins(report)
    document |= document.pop("consumers")
    del document["sections"]
    return document | {section.json_key: section.json_value for section in report.sections}


def _print_status(report: Status) -> None:
    click.echo(f"The log has {report.head:,} records.\n")
    consumers = filter(None, (*report.projections, report.sealer, *report.consumers.values()))
    output.print_table(
        ["Name", "Position>", "Lag>", "Error"],
        [
            [consumer.name, consumer.position, consumer.lag, consumer.error]
            for consumer in consumers
        ],
    )
    for section in report.sections:
        if section.rows:
            click.echo()
            output.print_table(section.headers, section.rows)
        for message in section.messages:
            click.echo(f"\n{message}")
    for subject, error in (("Clock", report.clock_error), ("Redis", report.redis_error)):
        if error:
            click.echo(f"\n{subject}: {error}.")
    if report.paused:
        click.echo("\nOutside effects are paused after a restore, until `counterfoil resume`.")
    if report.unattended:
        click.echo(f"\nNo `serve` or `worker` is there to: {', '.join(report.unattended)}.")
    if report.failing:
        click.echo("\nThis work is failing. `counterfoil retry` tries it again now.")
        output.print_table(
            ["Task", "Subject", "Attempts>", "Next try", "Error"],
            [
                [failure.task, failure.subject, failure.attempts, failure.retry_at, failure.error]
                for failure in report.failing
            ],
        )
    if report.ok:
        click.echo("\nNothing has stopped.")
