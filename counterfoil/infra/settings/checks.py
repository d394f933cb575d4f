"""Validation beyond a setting's type: its syntax, and the settings and libraries it requires."""

import re
from collections.abc import Callable
from importlib.util import find_spec

import psycopg
from psycopg.conninfo import conninfo_to_dict
lazy from redis import ConnectionPool

from counterfoil.infra import limits
from counterfoil.infra.countries import GeoIpDatabase, parse_country_codes
from counterfoil.infra.mail import addresses
from counterfoil.infra.proxies import parse_trusted_proxies
from counterfoil.infra.settings.declared import BadSetting, Settings, get_variable_name
from counterfoil.infra.settings.sources import UnreadableSourceError, check_aws_installed


def check_settings(settings: Settings) -> None:
    """Raise `BadSetting` for the first invalid setting."""
    check_postgres_urls(settings)
    _check_redis_url(settings)
    _check_mail(settings)
    _check_file_store(settings)
    _check_access(settings)
    _check_monitoring(settings)


def parse_cors_origins(raw_value: str | None) -> list[str]:
    """Parse comma-separated CORS origins, or raise `ValueError`."""
    origins = (raw_value or "").lower().replace(",", " ").split()
    if not all(re.fullmatch(r"https?://[^/*]+", origin) for origin in origins):
        raise ValueError("an origin must look like https://app.example.com, with no path or *")
    return origins


def check_postgres_urls(settings: Settings) -> None:
    """Raise `BadSetting` for a malformed URL, or a `replica_url` without a `database_url`."""
    for field in ("database_url", "replica_url"):
        try:
            conninfo_to_dict(getattr(settings, field) or "")
        except psycopg.ProgrammingError:
            raise BadSetting(
                f"{get_variable_name(field)} must look like postgresql://USER@HOST/DATABASE"
            ) from None
    if settings.replica_url and not settings.database_url:
        raise BadSetting("COUNTERFOIL_REPLICA_URL needs DATABASE_URL")


def _check_redis_url(settings: Settings) -> None:
    try:
        ConnectionPool.from_url(settings.redis_url or "redis://").make_connection()
    except ValueError, TypeError:  # An unknown option is a TypeError. Nothing connects yet.
        raise BadSetting("REDIS_URL must look like redis://HOST:PORT/0") from None


def _check_access(settings: Settings) -> None:
    """Raise `BadSetting` for an invalid rate limit, proxy, CORS or country-blocking setting."""
    parsers: dict[str, Callable[[str], object]] = {
        "rate_limit": limits.parse_rate,
        "service_rate_limit": limits.parse_rate,
        "route_limits": limits.parse_bucket_rates,
        "trusted_proxies": parse_trusted_proxies,
        "cors_origins": parse_cors_origins,
        "geoip_database": GeoIpDatabase,
        "blocked_countries": parse_country_codes,
    }
    for field, parse in parsers.items():
        try:
            if raw_value := getattr(settings, field):
                parse(raw_value)
        except ValueError as error:
            raise BadSetting(f"{get_variable_name(field)} is not valid: {error}") from None
    if settings.blocked_countries and not settings.geoip_database:
        raise BadSetting("COUNTERFOIL_BLOCKED_COUNTRIES needs COUNTERFOIL_GEOIP_DATABASE")


def check_setting_group(settings: object, feature: str, prefix: str, *suffixes: str) -> bool:
    """Return whether every `prefix + suffix` setting is set. Raise if only some are."""
    missing_names = [
        get_variable_name(prefix + suffix)
        for suffix in suffixes
        if not getattr(settings, prefix + suffix)
    ]
    if 0 < len(missing_names) < len(suffixes):
        raise BadSetting(f"{feature} also needs {', '.join(missing_names)}")
    return not missing_names


def _check_monitoring(settings: Settings) -> None:
    """Raise `BadSetting` if a telemetry setting lacks its library, or `metrics_enabled`."""
    for field, library, extra in (
        ("otel_exporter_otlp_endpoint", "opentelemetry.exporter.otlp.proto.http", "otel"),
        ("sentry_dsn", "sentry_sdk", "sentry"),
    ):
        if getattr(settings, field) and not _is_installed(library):
            raise BadSetting(
                f"{get_variable_name(field)} needs: pip install 'counterfoil[{extra}]'"
            )
    if settings.worker_metrics_port and not settings.metrics_enabled:
        raise BadSetting("COUNTERFOIL_WORKER_METRICS_PORT needs METRICS_ENABLED")


def _is_installed(module: str) -> bool:
    try:
        return bool(find_spec(module))
    except ModuleNotFoundError:  # Its parent package is missing.
        return False


def _check_file_store(settings: Settings) -> None:
    """Raise `BadSetting` if `files_url` is set and boto3 is not installed."""
    if settings.files_url:
        check_aws_setting("files_url")


def check_aws_setting(field: str) -> None:
    """Raise `BadSetting`, naming the variable of `field`, unless boto3 is installed."""
    try:
        check_aws_installed()
    except UnreadableSourceError as error:
        raise BadSetting(f"{get_variable_name(field)} cannot be used: {error}") from None


def _check_mail(settings: Settings) -> None:
    for field in ("smtp_url", "smtp_fallback_url"):
        try:
            if url := getattr(settings, field):
                addresses.parse_smtp_url(url)
        except ValueError:
            raise BadSetting(
                f"{get_variable_name(field)} must look like"
                " smtp://USER:PASSWORD@HOST:587, smtps://..., or"
                " with no TLS and no login smtp+plain://HOST. Percent-encode the login"
            ) from None
    try:
        if settings.smtp_url or settings.smtp_fallback_url or settings.mail_from:
            addresses.parse_sender(settings.mail_from or "")
    except ValueError:
        raise BadSetting("COUNTERFOIL_MAIL_FROM must look like Name <pay@example.com>") from None
