"""Runs anvil, a real EVM node. Its official npm package is cached on first use."""

import os
import platform
import shutil
import subprocess
import sys
import tarfile
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx
import platformdirs

from counterfoil.infra.embedded import download, locks
from tests.support.harness import find_free_port, wait_until

VERSION = "1.7.1"
CHAIN_ID = 31337


def ensure_binary():
    """Return the path of the anvil binary, downloading it if needed."""
    cache = platformdirs.user_cache_path("counterfoil-tests", ensure_exists=True)
    path = cache / f"anvil-{VERSION}"
    with locks.lock_exclusive(cache / "install.lock"):
        if not path.exists():
            with TemporaryDirectory(dir=cache) as temp_directory:
                _download_binary(Path(temp_directory)).rename(path)
    return path


def _download_binary(temp_directory):
    env = dict(os.environ)
    if not shutil.which("npm"):
        command = [sys.executable, "-P", download.__file__, temp_directory / "node", "nodejs=22"]
        subprocess.run(command, check=True)
        env["PATH"] = f"{temp_directory / 'node' / 'bin'}{os.pathsep}{env['PATH']}"
    machine = "arm64" if platform.machine() in ("arm64", "aarch64") else "amd64"
    package = f"@foundry-rs/anvil-{sys.platform}-{machine}@{VERSION}"
    subprocess.run(
        ["npm", "pack", "--loglevel=error", package], cwd=temp_directory, env=env, check=True
    )
    binary = temp_directory / "anvil"
    with tarfile.open(next(temp_directory.glob("*.tgz"))) as archive:
        binary.write_bytes(archive.extractfile("package/bin/anvil").read())
    binary.chmod(0o755)
    return binary


class Anvil:
    def __init__(self, port):
        self.url = f"http://127.0.0.1:{port}"
        self._client = httpx.Client(trust_env=False, verify=False)

    @cached_property
    def eth(self):
        from web3 import HTTPProvider, Web3  # Imported lazily: it takes a second.

        return Web3(HTTPProvider(self.url)).eth

    def rpc(self, method, *params):
        """Call the JSON-RPC `method` and return its result. Fail on an error."""
        body = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
        response = self._client.post(self.url, json=body).json()
        assert "error" not in response, response
        return response["result"]

    def mine(self, blocks=1):
        self.rpc("anvil_mine", blocks)

    def account(self, wei=10**18):
        """Create an account with a balance of `wei`. It has an `address` and a `key`."""
        account = self.eth.account.create()
        self.rpc("anvil_setBalance", account.address, hex(wei))
        return account


@contextmanager
def running(*arguments):
    """Run anvil with `arguments` on a free port, and yield its client."""
    port = find_free_port()
    command = [ensure_binary(), "--host", "127.0.0.1", "--port", str(port), "--silent", *arguments]
    with subprocess.Popen(command) as process:
        try:
            node = Anvil(port)

            def is_ready():
                assert process.poll() is None, "anvil has stopped"
                try:
                    return node.rpc("eth_chainId")
                except httpx.TransportError:
                    return False

            wait_until(is_ready)
            yield node
        finally:
            process.kill()
