"""Runs the manual's examples.

A block tagged `console` holds `$ command` lines, each followed by what it prints, in which `...`
stands for anything. A command goes on after a final backslash. The blocks of one document share a
bash session and a new demo ledger, but the tutorial and the marketplace create their own. A block
whose first line is a comment with a file name is first saved as that file.

The `python` blocks of the library's documents run too, as one program for each document.
"""

import doctest
import os
import re
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

from tests.support import forked
from tests.support.harness import COUNTERFOIL

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"^( *)```console\n(.*?)^ *```", re.MULTILINE | re.DOTALL)
PYTHON_BLOCK = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)
FILE_BLOCK = re.compile(r"^```\w+\n(# (\w+\.\w+)\n.*?)^```", re.MULTILINE | re.DOTALL)
EXAMPLE = re.compile(r"^\$ ((?:.*\\\n)*.*)\n((?:(?!\$ ).*\n)*)", re.MULTILINE)
SEPARATOR = "\x1e"
LENIENCE = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE | doctest.DONT_ACCEPT_TRUE_FOR_1
MANUAL = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
SETTINGS_BY_DOCUMENT = {"writing-a-feature": {"COUNTERFOIL_FEATURES": "gift_cards"}}
MARKS_BY_DOCUMENT = dict.fromkeys(["disputes", "escrow", "reports"], pytest.mark.requires("escrow"))
DOCUMENTS = [
    pytest.param(path, id=path.name, marks=MARKS_BY_DOCUMENT.get(path.stem, ()))
    for path in MANUAL
    if BLOCK.search(path.read_text())
]


def examples(text):
    for indent, indented in BLOCK.findall(text):
        block = re.sub(f"(?m)^{indent}", "", indented)
        assert block.startswith("$ "), f"a console block must start with a command:\n{block}"
        yield from EXAMPLE.findall(block)


@pytest.fixture(scope="module")
def launcher_directory():
    """Holds a `counterfoil` that starts faster. It needs Linux's `/proc`, and ignores signals."""
    with TemporaryDirectory() as directory, forked.serve_launcher(Path(directory)):
        yield directory if sys.platform == "linux" else ""


def find_mismatches(text, ledger, launcher_directory=""):
    found = list(examples(text.replace("localhost:3000", f"127.0.0.1:{ledger.port}")))
    script = "".join(f"{command}\nprintf '{SEPARATOR}'\n" for command, _ in found)
    path = os.pathsep.join(
        filter(None, [launcher_directory, str(Path(COUNTERFOIL).parent), ledger.env["PATH"]])
    )
    printed = subprocess.run(
        ["bash", "-c", script],
        env=ledger.env | {"PATH": path, "no_proxy": "127.0.0.1"},
        cwd=ledger.folder,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=240,
    ).stdout
    *outputs, _ = printed.split(SEPARATOR)
    assert len(outputs) == len(found), f"the shell stopped early:\n{printed}"
    return [
        f"$ {command}\nExpected:\n{expected}Got:\n{got}"
        for (command, expected), got in zip(found, outputs, strict=True)
        if not doctest.OutputChecker().check_output(expected, got, LENIENCE)
    ]


@pytest.mark.parametrize("document", DOCUMENTS)
def test_examples_print_what_they_say(document, new_ledger, launcher_directory):
    ledger = new_ledger(**SETTINGS_BY_DOCUMENT.get(document.stem, {}))
    text = document.read_text()
    for content, file_name in FILE_BLOCK.findall(text):
        (ledger.folder / file_name).write_text(content)
    if document.stem not in {"marketplace", "tutorial"}:
        ledger.start("--demo")
    uses_real_program = document.stem in {"README", "tutorial"}
    mismatches = find_mismatches(text, ledger, "" if uses_real_program else launcher_directory)
    assert not mismatches, "\n".join(mismatches)


def test_marketplace_guide_has_under_80_lines_of_configuration_and_calls():
    text = (ROOT / "docs/marketplace.md").read_text()
    files = {file_name: content for content, file_name in FILE_BLOCK.findall(text)}
    commands = [command for command, _ in examples(text)]

    assert files.keys() == {"marketplace.toml", "marketplace.py"}
    assert len("".join(files.values()).splitlines()) + len(commands) < 80


def read_python_program(document):
    blocks = PYTHON_BLOCK.findall((ROOT / document).read_text())
    assert blocks
    return "\n".join(blocks)


@pytest.mark.parametrize(
    "document", ["README.md", "docs/card-authorisation.md", "docs/python.md", "docs/schedules.md"]
)
def test_python_examples_run(document, new_database, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    # The shared Postgres is faster than a new one in the data directory.
    location = f'database_url={new_database()!r}, data_directory="data"'
    program = read_python_program(document).replace('data_directory="data"', location)

    exec(compile(program, document, "exec"), {"__name__": "example"})


def test_python_examples_of_tests_pass(servers, tmp_path):
    program = read_python_program("docs/testing.md")
    (tmp_path / "test_example.py").write_text(program)
    environment = {"TEST_POSTGRES_URL": servers.database_url, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}

    result = subprocess.run(
        [sys.executable, "-m", "pytest", "-p", "counterfoil.pytest_plugin"],
        env=os.environ | environment,
        cwd=tmp_path,
        capture_output=True,
        text=True,
        timeout=120,
    )

    assert f"{program.count('def test_')} passed" in result.stdout, result.stdout + result.stderr


def test_a_wrong_example_is_caught(demo):
    text = """
```sh
$ echo not run
```
```console
$ route=health
$ curl -s \\
    localhost:3000/api/$route
{"success":true,...}
$ echo 898.00
899.00
$ echo unexpected >&2
```
"""
    caught = [mistake.splitlines()[0] for mistake in find_mismatches(text, demo)]
    assert caught == ["$ echo 898.00", "$ echo unexpected >&2"]
