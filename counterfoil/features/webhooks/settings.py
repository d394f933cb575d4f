"""The settings of webhook delivery."""

from counterfoil.infra.ip_networks import parse_networks
from counterfoil.infra.settings import BadSetting, FeatureSettings, Settings


class WebhookSettings(FeatureSettings, frozen=True):
    webhook_networks: str | None = None

    def check(self, settings: Settings) -> None:
        """Raise `BadSetting` if `webhook_networks` cannot be parsed."""
        try:
            parse_networks(self.webhook_networks)
        except ValueError as error:
            raise BadSetting(f"COUNTERFOIL_WEBHOOK_NETWORKS is not valid: {error}") from None
