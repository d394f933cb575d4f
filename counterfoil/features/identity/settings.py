"""The settings of logins."""

from typing import Annotated

from msgspec import Meta

from counterfoil.infra.settings import FeatureSettings


class IdentitySettings(FeatureSettings, frozen=True):
    bcrypt_cost: Annotated[int, Meta(ge=4, le=16)] = 12
