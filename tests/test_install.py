"""The package works away from its checkout, with only the dependencies that it declares."""

import shutil
import subprocess
import sys
import sysconfig
import tomllib
import venv
from importlib.metadata import distribution, distributions
from pathlib import Path

import pytest
from packaging.requirements import Requirement

from tests.support import harness

CHECKOUT = Path(__file__).parents[1]
PROJECT = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())


def run(*command, cwd):
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def lend(requirements, site, extras=()):
    """Links these packages, and all they require, from our own environment: no download."""
    for required in map(Requirement, requirements):
        marker = required.marker
        if not marker or any(marker.evaluate({"extra": extra}) for extra in ("", *extras)):
            found = distribution(required.name)
            for top in {file.parts[0] for file in found.files} - {"..", "__pycache__"}:
                if not (site / top).exists():
                    (site / top).symlink_to(found.locate_file(top))
            lend(found.requires or (), site, required.extras)


@pytest.fixture
def source(tmp_path):
    folder = tmp_path / "source"
    shutil.copytree(CHECKOUT / "counterfoil", folder / "counterfoil")
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(CHECKOUT / name, folder)
    return folder


def wheel(source):
    run(sys.executable, "-m", "hatchling", "build", "--target", "wheel", cwd=source)
    (built,) = (source / "dist").iterdir()
    return built


def git_url(source):
    git = ("git", "-c", "user.name=Test", "-c", "user.email=test@example.com")
    for command in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "Everything"]):
        run(*git, *command, cwd=source)
    return f"git+{source.as_uri()}"


@pytest.mark.parametrize("package", [wheel, git_url])
def test_alice_pays_bob_from_an_installed_copy(package, source, tmp_path, new_ledger):
    home = tmp_path / "venv"
    venv.create(home, symlinks=True)
    site = Path(sysconfig.get_path("purelib", "venv", {"base": str(home)}))
    lend(PROJECT["project"]["dependencies"], site)
    if package is git_url:
        lend(PROJECT["build-system"]["requires"], site)
    pip = (sys.executable, "-m", "pip", "--python", home / "bin" / "python")
    run(*pip, "install", "--no-index", "--no-build-isolation", package(source), cwd=tmp_path)
    shutil.rmtree(source)
    if package is wheel:
        run(
            home / "bin" / "python", "-I", CHECKOUT / "tests/library/first_program.py", cwd=tmp_path
        )
        (installed,) = distributions(name="counterfoil", path=[str(site)])
        assert installed.entry_points.select(group="pytest11", value="counterfoil.pytest_plugin")

    ledger = new_ledger(embedded=package is wheel, PYTHONPATH="")
    ledger.start("--demo", workers=1, program=home / "bin" / "counterfoil")
    alice, bob = ledger.login("alice@example.com"), ledger.login("bob@example.com")
    harness.get_response_data(alice.transfer(None, "bob@example.com", 100), 201)

    assert alice.own_wallets()["USD"]["balance"] == "898.00"
    assert bob.own_wallets()["USD"]["balance"] == "1100.00"
