"""Redis Cluster is refused at start."""

import subprocess
from contextlib import suppress

import pytest
import redis
from msgspec.structs import replace

from counterfoil.cli import environment
from counterfoil.infra.embedded.programs import ensure_bin_directory
from counterfoil.infra.settings import BadSetting
from tests.support.harness import find_free_port, wait_until


@pytest.fixture
def cluster_url(tmp_path):
    port = find_free_port()
    command = [
        ensure_bin_directory() / "valkey-server",
        *("--bind", "127.0.0.1", "--port", str(port), "--save", ""),
        *("--cluster-enabled", "yes", "--cluster-port", str(find_free_port())),
    ]

    def is_ready():
        with suppress(redis.ConnectionError), redis.from_url(url) as client:
            return client.ping()

    url = f"redis://127.0.0.1:{port}"
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.DEVNULL) as process:
        try:
            wait_until(is_ready)
            yield url
        finally:
            process.kill()


def test_a_cluster_is_refused_with_or_without_slots(direct, cluster_url, servers):
    assert environment.describe_redis_fault(servers.redis_url) is None
    assert "Redis Cluster" in environment.describe_redis_fault(cluster_url)

    with redis.from_url(cluster_url) as client:
        client.execute_command("CLUSTER", "ADDSLOTSRANGE", 0, 16383)
    settings = replace(direct.settings, redis_url=cluster_url)
    with (
        pytest.raises(BadSetting, match="Redis Cluster, which is not supported"),
        environment.prepare_environment(settings, create=False, sessions=True),
    ):
        pytest.fail("the server started on a Redis Cluster")
