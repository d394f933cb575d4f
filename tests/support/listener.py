"""A client of the event stream."""

import json
from contextlib import contextmanager


def parse_messages(response):
    """Yield the fields of each server-sent event in `response`."""
    fields = {}
    for line in response.iter_lines():
        if line:
            name, _, value = line.partition(": ")
            fields[name] = json.loads(value) if name in ("id", "data") else value
        else:
            yield fields
            fields = {}


@contextmanager
def open_event_stream(client, last_id=None, **query):
    """Open the event stream. Yield its start position and an iterator of later messages."""
    headers = {} if last_id is None else {"Last-Event-ID": str(last_id)}
    with client.stream("GET", "/events/stream", params=query, headers=headers) as response:
        assert response.status_code == 200, response.read()
        assert response.headers["Content-Type"] == "text/event-stream"
        received = parse_messages(response)
        yield next(received)["id"], received
