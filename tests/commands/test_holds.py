from datetime import UTC, datetime, timedelta
from decimal import Decimal

import pytest

from counterfoil.commands.accounting.captures import CaptureHold, CaptureTerms
from counterfoil.commands.accounting.holds import ExpireHold, PlaceHold
from counterfoil.domain.errors import ConflictError
from tests.support.harness import build_clock_offset_sql


def test_hold_expiry_is_evaluated_at_decision_time(direct):
    buyer, shop = direct.wallet(overdraft_limit="100"), direct.wallet()
    expires_at = datetime.now(UTC) + timedelta(hours=1)
    hold = direct.execute(PlaceHold(buyer, Decimal(5), expires_at)).subject.id
    for _ in range(5):  # With no contention, the writer starts to use its cached clock value.
        direct.wallet()
    with pytest.raises(ConflictError, match="not due"):
        direct.execute(ExpireHold(hold))

    direct.sql(build_clock_offset_sql("2 hours"))

    with pytest.raises(ConflictError, match="expired"):
        direct.execute(CaptureHold(hold, CaptureTerms(shop)))
    assert direct.execute(ExpireHold(hold)).subject.status == "EXPIRED"
