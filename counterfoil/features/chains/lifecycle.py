"""The start-up check of the chains, which needs each family's library."""

from counterfoil.domain.errors import InvalidInputError
from counterfoil.features.chains.infra.registry import ChainRegistry
from counterfoil.features.chains.settings import ChainSettings
from counterfoil.infra.hosts.lifecycle import LifecyclePolicy
from counterfoil.infra.settings import BadSetting, Settings


class ChainsLifecycle(LifecyclePolicy):
    def check_startup(self, settings: Settings) -> None:
        try:
            ChainRegistry(settings.get_section(ChainSettings)).check()
        except InvalidInputError as error:
            raise BadSetting(f"COUNTERFOIL_CHAINS is not valid: {error}") from None
