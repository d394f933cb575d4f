"""The escrow report, over HTTP and on the command line."""

from tests.features.escrow.support import create_escrow_through_steps
from tests.support.harness import get_response_data


def test_the_cli_prints_the_same_rows_as_the_route(demo, carol, dave, asset_code):
    create_escrow_through_steps(carol, dave, currency=asset_code)
    query = {"by": "month", "currency": asset_code}
    rows = get_response_data(demo.service.get("/reports/escrows", params=query))
    assert [row["created"] for row in rows] == [1]
    assert demo.report("report", "escrows", "--by", "month", "--currency", asset_code) == rows
