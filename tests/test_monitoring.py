"""Metrics, traces and error reports, sent from one server to a fake collector."""

import gzip
import json
import os
import re
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Thread

import httpx
import psutil
import pytest
from falcon.testing import create_asgi_req
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from prometheus_client.parser import text_string_to_metric_families

from counterfoil.bootstrap import load_settings
from counterfoil.domain.errors import ForbiddenError
from counterfoil.features.custody.infra.listeners import ListenerStateStore
from counterfoil.http.metrics import check_metrics_token
from counterfoil.infra.settings import BadSetting
from counterfoil.workers.database_metrics import collect_database_gauges
from tests.features.chains.settings import replace_settings
from tests.support import forked
from tests.support.harness import (
    find_free_port,
    get_response_data,
    get_response_error,
    make_unique_name,
    wait_until,
)

TOKEN = "only-for-prometheus"
PRIVATE = "nobody-elses-business"
REQUESTS = "http_request_duration_seconds_count"


class Collector(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        is_gzipped = self.headers["Content-Encoding"] == "gzip"
        self.server.posts.append((self.path, gzip.decompress(body) if is_gzipped else body))
        self.send_response(200)
        self.send_header("Content-Length", "0")
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def collector():
    with ThreadingHTTPServer(("127.0.0.1", 0), Collector) as server:
        server.posts, server.address = [], f"127.0.0.1:{server.server_port}"
        Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture(scope="module")
def ledger(collector, new_module_ledger):
    return new_module_ledger(
        METRICS_ENABLED="true",
        COUNTERFOIL_METRICS_TOKEN=TOKEN,
        OTEL_EXPORTER_OTLP_ENDPOINT=f"http://{collector.address}",
        OTEL_BSP_SCHEDULE_DELAY="100",
        COUNTERFOIL_SENTRY_DSN=f"http://public@{collector.address}/1",
        COUNTERFOIL_WEBHOOK_NETWORKS="127.0.0.1/32",
        no_proxy="127.0.0.1",
    ).start("--demo")


def get_path(ledger, path, token=None):
    return ledger.client(token).get(f"http://127.0.0.1:{ledger.port}{path}")


def scrape_metrics(ledger):
    return list(text_string_to_metric_families(get_path(ledger, "/metrics", TOKEN).text))


def sum_samples(families, name, **labels):
    return sum(
        sample.value
        for family in families
        for sample in family.samples
        if sample.name == f"counterfoil_{name}" and labels.items() <= sample.labels.items()
    )


def get_posted_bodies(collector, path):
    return [body for posted_path, body in collector.posts if posted_path == path]


def get_spans(collector):
    batches = map(ExportTraceServiceRequest.FromString, get_posted_bodies(collector, "/v1/traces"))
    return [
        span
        for batch in batches
        for resource in batch.resource_spans
        for scope in resource.scope_spans
        for span in scope.spans
    ]


def get_span_position(span):
    return next(
        (
            attribute.value.int_value
            for attribute in span.attributes
            if attribute.key == "counterfoil.position"
        ),
        0,
    )


def test_a_write_is_traced_to_its_commit_and_its_webhook(ledger, collector):
    service, trace_id = ledger.service, make_unique_name() * 2
    sender, receiver = service.wallet(balance="5.00"), service.wallet()
    url = f"http://{collector.address}/hook?key={PRIVATE}"
    get_response_data(service.post("/webhooks", json={"url": url, "topics": ["transfer.posted"]}))
    client = ledger.client(service.token)
    client.headers.update(
        {"traceparent": f"00-{trace_id}-{make_unique_name()}-01", "tracestate": f"a={PRIVATE}"}
    )
    get_response_data(client.transfer(sender, receiver, "1.00", key=PRIVATE, description=PRIVATE))
    service.get(f"/accounts/wallets/{sender}/balance?{PRIVATE}=1")

    def find_trace_spans():
        trace_spans = [span for span in get_spans(collector) if span.trace_id.hex() == trace_id]
        return len(trace_spans) == 2 and trace_spans

    commit, request = wait_until(find_trace_spans)
    assert (request.name, commit.name) == ("POST /api/v1/transactions/transfer", "commit")
    assert commit.parent_span_id == request.span_id
    webhook_span = wait_until(
        lambda: next((item for item in get_spans(collector) if item.name == "call webhook"), None)
    )
    assert get_span_position(webhook_span) == get_span_position(commit) > 0
    wait_until(lambda: any(span.name.endswith("/balance") for span in get_spans(collector)))
    exported = b"".join(get_posted_bodies(collector, "/v1/traces"))
    assert not [
        secret for secret in (PRIVATE, sender, service.token) if secret.encode() in exported
    ]
    wait_until(
        lambda: sum_samples(scrape_metrics(ledger), "webhook_deliveries_total", outcome="ok")
    )


def test_counters_sum_across_processes_and_survive_restarts(ledger):
    service, key = ledger.service, make_unique_name()
    sender, receiver = service.wallet(balance="5.00"), service.wallet()
    for amount in ("1.00", "1.00", "1.00", "2.00"):
        service.transfer(sender, receiver, amount, key=key)
    service.get(f"/{PRIVATE}")
    service.request("PROPFIND", "/health")

    def has_expected_counts(probe_count):
        families = scrape_metrics(ledger)
        return (probe_count, 2, 1, 2) == (
            sum_samples(families, REQUESTS, route="/health/live"),
            sum_samples(families, "idempotency_replays_total"),
            sum_samples(families, "idempotency_conflicts_total"),
            sum_samples(families, REQUESTS, route="other", method="other"),
        )

    for _ in range(20):
        get_response_data(get_path(ledger, "/health/live"))
    wait_until(lambda: has_expected_counts(20))
    descendants = psutil.Process(ledger.process.pid).children(recursive=True)
    workers = [
        process for process in descendants if "counterfoil api" in " ".join(process.cmdline())
    ]
    assert len(workers) == 2
    for process in workers:
        process.kill()
    psutil.wait_procs(workers)
    for _ in range(10):
        get_response_data(get_path(ledger, "/health/live"))
    wait_until(lambda: has_expected_counts(30))


def test_every_metric_in_the_alerts_and_the_dashboard_is_served(ledger):
    ledger.service.wallet()
    directory = Path(__file__).parents[1] / "deploy" / "monitoring"
    text = (directory / "alerts.yml").read_text() + (directory / "dashboard.json").read_text()
    metric_names = set(re.findall(r"counterfoil_\w+", text))
    assert len(metric_names) > 20

    def find_missing_metrics():
        families = scrape_metrics(ledger)
        gauges = {family.name for family in families if family.type == "gauge"}
        return (
            metric_names
            - gauges
            - {sample.name for family in families for sample in family.samples}
        )

    wait_until(lambda: not find_missing_metrics(), 10)


def test_a_failure_is_reported_with_no_data_and_metrics_are_still_served(ledger, collector):
    wait_until(lambda: sum_samples(scrape_metrics(ledger), REQUESTS))
    ledger.sql("ALTER TABLE counterfoil_failures RENAME TO mislaid")
    try:
        response = ledger.service.post("/admin/work/retry", json={"task": PRIVATE})
        families = scrape_metrics(ledger)
    finally:
        ledger.sql("ALTER TABLE mislaid RENAME TO counterfoil_failures")
    assert get_response_error(response) == (500, "INTERNAL_ERROR")
    assert (
        sum_samples(families, "database_up"),
        sum_samples(scrape_metrics(ledger), "database_up"),
    ) == (0, 1)
    assert sum_samples(families, REQUESTS)
    request_id = response.json()["requestId"].encode()
    (report,) = wait_until(
        lambda: [
            body for body in get_posted_bodies(collector, "/api/1/envelope/") if request_id in body
        ]
    )
    (error,) = json.loads(report.splitlines()[2])["exception"]["values"]
    assert error["type"] == "UndefinedTable"
    assert "retry_work" in [frame["function"] for frame in error["stacktrace"]["frames"]]
    for secret in (PRIVATE, ledger.service.token, "counterfoil_failures", '"vars"'):
        assert secret.encode() not in report


def test_a_worker_serves_metrics_on_its_own_port(ledger):
    setting, port = "COUNTERFOIL_WORKER_METRICS_PORT", find_free_port()
    assert setting in ledger.cli("worker", status=2, env={setting: str(ledger.port)}).stderr
    streams = [os.devnull, ledger.log_path, ledger.log_path]
    worker = forked.Command(["worker"], ledger.env | {setting: str(port)}, ledger.folder, streams)

    def fetch_metrics():
        with suppress(httpx.TransportError):
            return ledger.client(TOKEN).get(f"http://127.0.0.1:{port}/metrics").text

    try:
        assert "counterfoil_database_up 1" in wait_until(fetch_metrics)
    finally:
        worker.terminate()
        assert worker.wait(60) == 0


def test_metrics_need_their_token(ledger):
    for token in (None, "wrong", ledger.service.token):
        assert get_path(ledger, "/metrics", token).status_code == httpx.codes.UNAUTHORIZED


@pytest.mark.parametrize("address", ["127.0.0.1", "192.0.2.1"])
def test_metrics_are_forbidden_while_no_token_is_set(address):
    with pytest.raises(ForbiddenError, match="COUNTERFOIL_METRICS_TOKEN"):
        check_metrics_token(create_asgi_req(remote_addr=address), None)


def test_metrics_are_disabled_by_default(demo):
    assert get_path(demo, "/metrics").status_code == httpx.codes.NOT_FOUND
    assert (
        get_response_data(get_path(demo, "/health/ready"))
        == get_response_data(get_path(demo, "/health/live"))
        == {"status": "ok"}
    )


def test_lags_are_read_from_the_database(direct):
    direct.project()
    projected_position = direct.head()
    direct.wallet()
    token = f'{{symbol = "USDC", contract = "0x{"1" * 40}", decimals = 6}}'
    chains = f'[[chains]]\nname = "ethereum"\nrpc = ["http://unused.invalid"]\ntokens = [{token}]'
    direct.settings = replace_settings(direct.settings, chains=chains)
    engine = direct.new_engine()
    direct.run(engine.get(ListenerStateStore).begin("ethereum", 100, "0x1"))
    direct.run(engine.get(ListenerStateStore).record_poll("ethereum", 130))
    families = direct.run(collect_database_gauges(engine))
    assert (
        sum_samples(families, "lag_records", follower="projector balances")
        == direct.head() - projected_position
        > 0
    )
    assert sum_samples(families, "lag_records", follower="sealer") == direct.head()
    assert sum_samples(families, "lag_seconds", follower="sealer") > 0
    assert sum_samples(families, "chain_lag_blocks", chain="ethereum") == 30
    assert sum_samples(families, "task_running") == 0


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("COUNTERFOIL_METRICS_TOKEN", "short"),
        ("COUNTERFOIL_SENTRY_DSN", "https://example.com"),
        ("COUNTERFOIL_WORKER_METRICS_PORT", "9000"),
        ("OTEL_EXPORTER_OTLP_ENDPOINT", "localhost:4318"),
    ],
)
def test_invalid_setting_error_names_the_variable(name, value):
    with pytest.raises(BadSetting, match=name):
        load_settings({name: value})
