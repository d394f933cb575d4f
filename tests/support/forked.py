"""Runs `counterfoil` in a process forked from one that has imported it, which saves a second."""

import json
import multiprocessing
import os
import re
import socketserver
import sys
from contextlib import contextmanager
from pathlib import Path
from subprocess import CompletedProcess, TimeoutExpired
from tempfile import TemporaryDirectory
from threading import Thread

import counterfoil
from counterfoil.cli.main import main

_LAZY_MODULES = "httpx", "jwt", "rich.progress", "rich.table"
_NEEDS_EXTRA = re.compile(r"\.(evm|solana|tron|soroban|s3|spans|pytest_plugin)").search


def _list_modules():
    """Return the names of the package's modules, except those that import a large extra."""
    root = Path(counterfoil.__file__).parent
    paths = (path.relative_to(root.parent).with_suffix("") for path in root.rglob("*.py"))
    names = (".".join(path.parts).removesuffix(".__init__") for path in paths)
    return sorted(name for name in names if not _NEEDS_EXTRA(name))


_FORK_SERVER = multiprocessing.get_context("forkserver")
_FORK_SERVER.set_forkserver_preload([*_list_modules(), *_LAZY_MODULES])
_STREAMS = {"stdin": "r", "stdout": "a", "stderr": "a"}


def _execute_command(arguments, env, cwd, paths):
    os.environ.clear()
    os.environ.update(env)
    os.chdir(cwd)
    for descriptor, (name, mode) in enumerate(_STREAMS.items()):
        with Path(paths[descriptor]).open(mode) as file:
            os.dup2(file.fileno(), descriptor)
        setattr(sys, name, os.fdopen(descriptor, mode, 1, encoding="utf-8", closefd=False))
    main(arguments, prog_name="counterfoil")


class Command:
    """The subset of `Popen` that tests use. `paths` are those of its three standard streams."""

    def __init__(self, arguments, env, cwd, paths):
        self._process = _FORK_SERVER.Process(
            target=_execute_command, args=(arguments, env, cwd, paths)
        )
        self._process.start()
        self.pid = self._process.pid
        self.terminate, self.kill = self._process.terminate, self._process.kill

    def poll(self):
        return self._process.exitcode

    def wait(self, timeout=None):
        self._process.join(timeout)
        if self.poll() is None:
            self.kill()
            raise TimeoutExpired("counterfoil", timeout)
        return self.poll()


def run(arguments, env, cwd, stdin=None):
    """Run `counterfoil` with `arguments` to completion, and return a `CompletedProcess`."""
    with TemporaryDirectory() as directory:
        stdin_path, *output_paths = paths = [Path(directory, name) for name in _STREAMS]
        stdin_path.write_text(stdin or "")
        status = Command(arguments, env, cwd, paths).wait(120)
        return CompletedProcess(arguments, status, *map(Path.read_text, output_paths))


_LAUNCHER_SCRIPT = """#!{python} -IS
import json, os, socket, sys
with socket.socket(socket.AF_UNIX) as connection, connection.makefile("rw") as stream:
    connection.connect({address!r})
    paths = [f"/proc/{{os.getpid()}}/fd/{{descriptor}}" for descriptor in range(3)]
    print(json.dumps([sys.argv[1:], dict(os.environ), os.getcwd(), paths]), file=stream, flush=True)
    sys.exit(int(stream.readline()))
"""


class _LaunchHandler(socketserver.StreamRequestHandler):
    def handle(self):
        status = Command(*json.loads(self.rfile.readline())).wait(120)
        self.wfile.write(b"%d\n" % status)


@contextmanager
def serve_launcher(directory):
    """Put a `counterfoil` in `directory` that a shell can run, and that forks as `run` does."""
    with socketserver.ThreadingUnixStreamServer(
        str(directory / "socket"), _LaunchHandler
    ) as server:
        launcher = directory / "counterfoil"
        launcher.write_text(
            _LAUNCHER_SCRIPT.format(python=sys.executable, address=server.server_address)
        )
        launcher.chmod(0o700)
        Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield directory
        finally:
            server.shutdown()
