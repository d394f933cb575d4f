"""Every setting, with its type, its default and the name of its variable."""

from pathlib import Path
from typing import Annotated, Literal

from msgspec import Meta, Struct

PREFIX = "COUNTERFOIL_"
_UNPREFIXED = {
    "database_url",
    "redis_url",
    "port",
    "metrics_enabled",
    "otel_exporter_otlp_endpoint",
}


class BadSetting(Exception):
    """The message names the setting, and never repeats a value that may be secret."""


def get_variable_name(field: str) -> str:
    return field.upper() if field in _UNPREFIXED else PREFIX + field.upper()


class FeatureSettings(Struct, frozen=True, rename=get_variable_name):
    """A feature's settings. Each field has a default, and is read from `COUNTERFOIL_<FIELD>`."""

    def check(self, settings: Settings) -> None:
        """Raise `BadSetting` if the values are invalid together, or with the core's `settings`."""

    def __repr__(self) -> str:
        return f"{type(self).__name__}(...)"  # Tracebacks and debuggers must not show secrets.


class Settings(Struct, frozen=True, rename=get_variable_name):
    database_url: str | None = None
    replica_url: str | None = None
    redis_url: str | None = None
    port: Annotated[int, Meta(ge=1, le=65535)] = 3000
    host: str = "127.0.0.1"
    public_url: Annotated[str, Meta(pattern=r"^https?://[\w.:\[\]-]+/?\Z")] | None = None
    workers: Annotated[int, Meta(ge=1, le=64)] | None = None
    features: str | None = None
    data_dir: str = ".counterfoil"
    secret: Annotated[str, Meta(min_length=32)] | None = None
    signing_secret: Annotated[str, Meta(min_length=32)] | None = None
    rate_limit: str | None = None
    service_rate_limit: str | None = None
    route_limits: str | None = None
    trusted_proxies: str | None = None
    cors_origins: str | None = None
    geoip_database: str | None = None
    blocked_countries: str | None = None
    log_level: Literal["debug", "info", "warning", "error"] = "info"
    metrics_enabled: bool = False
    metrics_token: Annotated[str, Meta(pattern=r"^[!-~]{16,}\Z")] | None = None
    worker_metrics_port: Annotated[int, Meta(ge=1, le=65535)] | None = None
    otel_exporter_otlp_endpoint: Annotated[str, Meta(pattern="^https?://[^/]")] | None = None
    sentry_dsn: Annotated[str, Meta(pattern=r"^https?://[\w:]+@[^/]+/(.+/)?\d+\Z")] | None = None
    smtp_url: str | None = None
    smtp_fallback_url: str | None = None
    mail_from: str | None = None
    files_url: Annotated[str, Meta(pattern="^s3://[a-z0-9][a-z0-9.-]+(/|$)")] | None = None
    sections: tuple[FeatureSettings, ...] = ()
    """The features' settings. No variable has this name."""

    def __repr__(self) -> str:
        return "Settings(...)"  # Tracebacks and debuggers must not show the secret.

    @property
    def data_path(self) -> Path:
        return Path(self.data_dir).expanduser().absolute()

    def get_section[S: FeatureSettings](self, section_type: type[S]) -> S:
        """Return the loaded instance of `section_type`, or else one with the defaults."""
        sections = (section for section in self.sections if isinstance(section, section_type))
        return next(sections, None) or section_type()
