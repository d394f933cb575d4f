"""The settings of Sumsub identity verification."""

from typing import Annotated

from msgspec import Meta

from counterfoil.infra.settings import BadSetting, FeatureSettings, Settings
from counterfoil.infra.settings.declared import get_variable_name

_REQUIRED_FIELDS = "sumsub_app_token", "sumsub_secret_key", "sumsub_webhook_secret", "sumsub_level"


class SumsubSettings(FeatureSettings, frozen=True):
    sumsub_url: Annotated[str, Meta(pattern="^https?://[^/]+$")] = "https://api.sumsub.com"
    sumsub_app_token: Annotated[str, Meta(pattern="^[!-~]+$")] | None = None
    sumsub_secret_key: str | None = None
    sumsub_webhook_secret: str | None = None
    sumsub_level: str | None = None

    def check(self, settings: Settings) -> None:
        """Raise `BadSetting` if only some of `_REQUIRED_FIELDS` are set."""
        names = [get_variable_name(field) for field in _REQUIRED_FIELDS if not getattr(self, field)]
        if 0 < len(names) < len(_REQUIRED_FIELDS):
            raise BadSetting(f"Sumsub also needs {', '.join(names)}")
