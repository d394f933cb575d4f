"""The networks that roots are published on."""

from importlib.util import find_spec
from typing import Annotated

from msgspec import Meta

from counterfoil.infra.settings import BadSetting, FeatureSettings, Settings
from counterfoil.infra.settings.checks import check_setting_group


class AnchorSettings(FeatureSettings, frozen=True):
    anchor_checkpoint_minutes: Annotated[int, Meta(ge=1, le=525_600)] | None = None
    anchor_evm_url: Annotated[str, Meta(pattern="^https?://[^/]")] | None = None
    anchor_evm_key: Annotated[str, Meta(pattern="^(0x)?[0-9a-fA-F]{64}$")] | None = None
    anchor_evm_chain_id: Annotated[int, Meta(ge=1)] | None = None
    anchor_evm_confirmations: Annotated[int, Meta(ge=1)] | None = None
    anchor_evm_max_fee_gwei: Annotated[int, Meta(ge=1)] = 500
    anchor_soroban_url: Annotated[str, Meta(pattern="^https?://[^/]")] | None = None
    anchor_soroban_key: Annotated[str, Meta(pattern="^S[A-Z2-7]{55}$")] | None = None
    anchor_soroban_contract: Annotated[str, Meta(pattern="^C[A-Z2-7]{55}$")] | None = None
    anchor_soroban_passphrase: str | None = None
    anchor_soroban_max_fee_stroops: Annotated[int, Meta(ge=1)] = 10_000_000

    def check(self, settings: Settings) -> None:
        has_evm = check_setting_group(self, "Anchoring", "anchor_evm_", "url", "key", "chain_id")
        has_soroban = check_setting_group(
            self, "Anchoring", "anchor_soroban_", "url", "key", "contract", "passphrase"
        )
        if has_evm and not find_spec("eth_account"):
            raise BadSetting("Anchoring needs its libraries: pip install 'counterfoil[evm]'")
        if has_soroban and not find_spec("stellar_sdk"):
            raise BadSetting("Anchoring needs its libraries: pip install 'counterfoil[stellar]'")
        if self.anchor_checkpoint_minutes and not (has_evm or has_soroban):
            raise BadSetting("COUNTERFOIL_ANCHOR_CHECKPOINT_MINUTES needs a chain to anchor on")

    def list_networks(self) -> list[str]:
        """Return the names of the configured networks, such as `evm:1`."""
        evm, stellar = self.anchor_evm_chain_id, self.anchor_soroban_passphrase
        return [name for name in (evm and f"evm:{evm}", stellar and f"stellar:{stellar}") if name]
