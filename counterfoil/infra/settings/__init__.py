"""Settings: their declaration, loading and validation."""

from counterfoil.infra.settings.checks import parse_cors_origins
from counterfoil.infra.settings.declared import BadSetting, FeatureSettings, Settings
from counterfoil.infra.settings.loading import load, load_secret, read_features_setting

__all__ = [
    "BadSetting",
    "FeatureSettings",
    "Settings",
    "load",
    "load_secret",
    "parse_cors_origins",
    "read_features_setting",
]
