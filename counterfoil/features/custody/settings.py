"""The key that encrypts the private keys of addresses."""

from counterfoil.infra.settings import FeatureSettings, Settings
from counterfoil.infra.settings.checks import check_aws_setting


class CustodySettings(FeatureSettings, frozen=True):
    custody_kms_key: str | None = None
    custody_key_file: str | None = None

    def check(self, settings: Settings) -> None:
        if self.custody_kms_key:
            check_aws_setting("custody_kms_key")
