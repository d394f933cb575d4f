import asyncio
from contextlib import suppress
from io import BytesIO
from zipfile import ZIP_DEFLATED, ZipFile

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from counterfoil.domain.errors import FxProviderUnavailableError
from counterfoil.features.fx.infra.ecb import MAX_BYTES, Ecb, parse_daily_rates, parse_latest_rates
from tests.support.publisher import Publisher

DAILY = b"Date, USD, JPY, \n1 March 2020, 1.25, 150.50, \n"


def zip_content(content):
    with ZipFile(archive := BytesIO(), "w", ZIP_DEFLATED) as zip_file:
        zip_file.writestr("eurofxref.csv", content)
    return archive.getvalue()


@pytest.fixture
def site(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with Publisher() as publisher:
        yield publisher


def fetch_latest_rates(site, timeout_s=60):
    return asyncio.run(Ecb(site.url, timeout_s).fetch_rates())


@pytest.mark.parametrize("name", ["eurofxref.csv", "eurofxref-hist.zip"])
def test_published_files_match_independently_computed_cross_rates(site, public_data, name):
    site.publish((public_data / "ecb" / name).read_bytes())
    rates = fetch_latest_rates(site)
    assert (rates.as_of, len(rates.rates)) == ("2026-04-13T00:00:00.000000Z", 29)
    assert rates.compute_quoted_rate("EUR", "HUF", 0) == "366.9"
    assert rates.compute_quoted_rate("USD", "EUR", 0) == "0.855871276959"  # 1 / 1.1684
    assert rates.compute_quoted_rate("USD", "JPY", 0) == "159.833960972"  # 186.75 / 1.1684
    assert rates.compute_quoted_rate("GBP", "CHF", 0) == "1.06159112315"  # 0.9242 / 0.87058
    with pytest.raises(
        FxProviderUnavailableError, match="no rate for RUB"
    ):  # Only older days have it.
        rates.compute_quoted_rate("EUR", "RUB", 0)


def test_history_is_parsed_newest_first(public_data):
    history = list(parse_daily_rates((public_data / "ecb" / "eurofxref-hist.zip").read_bytes()))
    dates = [day.as_of[:10] for day in history]
    assert dates == sorted(dates, reverse=True)
    assert (dates[-1], history[-1].rates["USD"]) == ("1999-01-04", "1.1789")


@pytest.mark.parametrize(
    ("content", "status", "cause"),
    [
        (DAILY, 500, "HTTP 500"),
        (b"<html>Closed for maintenance</html>", 200, "format"),
        (b"Date, USD, \n", 200, "no rates"),
        (DAILY.replace(b"1.25", b"0"), 200, "damaged"),
        (DAILY[:-6], 200, "damaged"),
        (DAILY + b" " * MAX_BYTES, 200, "8 MiB"),
        (zip_content(DAILY + b" " * MAX_BYTES), 200, "8 MiB"),
    ],
    ids=["error", "page", "empty", "zero", "cut", "large", "large when unpacked"],
)
def test_invalid_response_is_rejected(site, content, status, cause):
    site.publish(content, status)
    with pytest.raises(FxProviderUnavailableError, match=cause):
        fetch_latest_rates(site)


def test_slow_response_times_out(site):
    site.flowing.clear()
    with pytest.raises(FxProviderUnavailableError, match="took more than"):
        fetch_latest_rates(site, timeout_s=0.3)


def test_concurrent_callers_share_a_download_that_is_not_cached(site):
    async def fetch_concurrently():
        ecb = Ecb(site.url, 60)
        results = await asyncio.gather(*(ecb.fetch_rates() for _ in range(20)))
        assert (site.asked, {result.rates["JPY"] for result in results}) == (1, {"150.5"})
        site.status = 503
        await ecb.fetch_rates()

    site.publish(zip_content(DAILY))
    with pytest.raises(FxProviderUnavailableError):
        asyncio.run(fetch_concurrently())


@settings(max_examples=400)
@given(st.sampled_from([DAILY, zip_content(DAILY)]), st.integers(0, 170), st.binary(max_size=3))
def test_corrupt_file_raises_only_the_provider_error(content, offset, corrupt_bytes):
    with suppress(FxProviderUnavailableError):
        assert (
            parse_latest_rates(
                content[:offset] + corrupt_bytes + content[offset + len(corrupt_bytes) :]
            ).base
            == "EUR"
        )
