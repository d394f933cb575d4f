"""Probes of the `counterfoil` command, each timed from launch to exit."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import click

from benchmarks.ledger import Cli
from benchmarks.survey.filling import HAS_ESCROW
from benchmarks.survey.probe import Probe, Untimed
from benchmarks.survey.routes import NEEDS_CHAIN
from benchmarks.survey.site import Site, write_env_file
from counterfoil.cli.main import main

GROUP = "Commands"

_EXCLUSION_REASONS = {
    "serve": "it does not end by itself",
    "worker": "it does not end by itself",
    "demo populate": "it works only on a demo, and adds the same month to any",
    "chains install-tron": "it installs a library, and reads no ledger",
    "files adopt": "it works only while no server runs, and writes one row",
    "chains rescan": NEEDS_CHAIN,
    "chains resume": NEEDS_CHAIN,
    "chains reconcile": NEEDS_CHAIN,
    "chains recover": NEEDS_CHAIN,
    "chains reencrypt": NEEDS_CHAIN,
}
_COMMAND_LINES = """
database-url
status
retry
resume
clock accept --yes
migrate
projections status
projections rebuild
snapshots rebuild
report trial-balance
report statement {wallet_id}
report daily
report beancount
reconcile assets:card statement.csv
import transfers.csv
apply ledger.toml
attestation verify bundle.json --key {verifier_key}
audit key
audit receipt receipt.json --key {verifier_key}
audit show {hold_id}
audit replay
audit verify
audit export export
audit verify export --key {verifier_key}
backup backup
restore {backup}
init --email first@example.com --password-stdin
keys create --name another
keys list
keys revoke {key_id}
users create --email another@example.com --role CUSTOMER --password-stdin
users show {spare_email}
users role {spare_email} EMPLOYEE
users suspend {spare_email}
users activate {spare_email}
users kyc {spare_email} VERIFIED
users vouch {stranger_id}
users reset-totp {root_email}
users setup-code {root_email}
users reset-password {spare_email} --password-stdin
users erase {spare_email} --yes
sanctions check Nobody
sanctions load next-sanctions
assets register POINTS --decimals 0
assets fee GBP --flat 1
assets threshold GBP 1000
assets kyc-threshold GBP 500
wallets freeze spare
wallets unfreeze spare
wallets limit spare 100
fx show
fx set-rates USD EUR=0.9
fx enable --source table --spread 20 --max-rate-age 3600 --limit USD=1000000 --limit EUR=1000000
fx disable
keys rotate-jwt
audit rotate-key
audit new-origin
""".strip().splitlines()
"""Command lines in dependency order. The first measures only startup time."""
if HAS_ESCROW:
    _COMMAND_LINES.insert(_COMMAND_LINES.index("report beancount"), "report escrows")


def build_command_probes() -> Iterator[Probe | Untimed]:
    for line in _COMMAND_LINES:
        yield Probe(GROUP, f"counterfoil {line}", partial(_prepare_command, line), repeatable=False)
    for name in list_command_names():
        if name in _EXCLUSION_REASONS:
            yield Untimed(GROUP, f"counterfoil {name}", _EXCLUSION_REASONS[name], foreseen=True)
        elif not any(f"{line} ".startswith(f"{name} ") for line in _COMMAND_LINES):
            yield Untimed(GROUP, f"counterfoil {name}", "the survey knows no arguments for it")


def list_command_names(group: click.Group = main) -> Iterator[str]:
    """Yield the full name of every leaf command in `group`."""
    context = click.Context(group)
    for name in group.list_commands(context):
        if isinstance(command := group.get_command(context, name), click.Group):
            yield from (f"{name} {subcommand}" for subcommand in list_command_names(command))
        else:
            yield name


@contextmanager
def _prepare_command(line: str, site: Site) -> Iterator[Callable[[], object]]:
    """Yield a callable that runs `line`. `init` and `restore` get an empty database."""
    arguments, password = site.expand_placeholders(line.split()), site.names["password"]
    if arguments[0] not in ("init", "restore"):
        yield partial(site.server.cli.run, *arguments, stdin=password)
        return
    with (
        site.postgres.create_scratch_database() as empty_database,
        TemporaryDirectory() as directory,
    ):
        secret = (site.directory / "data" / "secret").read_text().strip()
        write_env_file(Path(directory), {"COUNTERFOIL_SECRET": secret})
        yield partial(Cli(empty_database, Path(directory)).run, *arguments, stdin=password)
