import json
import logging
from datetime import datetime, timedelta
from uuid import uuid4

import pytest

from counterfoil.infra.telemetry.logs import JsonFormatter, redact
from tests.support.harness import ROOT_PASSWORD, wait_until


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("password=hunter2&page=2", "password=[REDACTED]&page=2"),
        ('{"newPassword": "two words", "n": 1}', '{"newPassword": [REDACTED], "n": 1}'),
        ("Authorization: Bearer abc.def", "Authorization: [REDACTED]"),
        ("postgresql://books:hunter2@db/books", "postgresql://books:[REDACTED]@db/books"),
        ("redis://:hunter2@cache", "redis://:[REDACTED]@cache"),
        ("got eyJhbGciOi.eyJzdWIiOi.c2ln", "got [REDACTED]"),
        ("got cf_" + "k" * 43, "got [REDACTED]"),
        ("wallet 7 is 2.00 USD short", "wallet 7 is 2.00 USD short"),
    ],
)
def test_secrets_are_redacted_from_text(text, expected):
    assert redact(text) == expected


def test_secrets_are_redacted_from_messages_fields_and_errors():
    error = ValueError("secret=hunter2")
    record = logging.LogRecord(
        "books", logging.ERROR, "", 0, "token=%s", ("hunter2",), (ValueError, error, None)
    )
    record.fields = {"body": {"password": "hunter2", "amount": "5.00"}}

    line = json.loads(JsonFormatter().format(record))

    assert (line["level"], line["message"]) == ("error", "token=[REDACTED]")
    assert line["body"] == {"password": "[REDACTED]", "amount": "5.00"}
    assert line["error"] == "ValueError: secret=[REDACTED]"


def test_the_server_logs_each_request_as_json_without_its_secrets(demo):
    user = demo.new_user()
    request_id = user.get(f"/transactions/{uuid4()}").json()["requestId"]

    wait_until(lambda: request_id in demo.log_path.read_text())

    text = demo.log_path.read_text()
    lines = [json.loads(line) for line in text.split("\n")[:-1]]
    assert all(
        {"timestamp", "level", "message", "requestId", "userId"} <= {*entry} for entry in lines
    )
    (line,) = [line for line in lines if line["requestId"] == request_id]
    assert (line["userId"], line["level"], line["status"]) == (user.user["id"], "info", 404)
    assert datetime.fromisoformat(line["timestamp"]).utcoffset() == timedelta(0)
    assert not any(secret in text for secret in (user.token, ROOT_PASSWORD, user.user["email"]))
