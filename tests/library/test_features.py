"""An embedded ledger that loads other features than its servers do."""

from decimal import Decimal

import pytest

import counterfoil
from counterfoil.feature_set import FeatureSet
from counterfoil.features.compliance.commands.kyc import SetKycThreshold
from counterfoil.infra.settings import BadSetting
from counterfoil.workers.catalog import list_tasks


def test_a_kyc_threshold_is_not_bypassed_by_omitting_its_feature(counterfoil_options):
    with counterfoil.open_ledger(**counterfoil_options, features=["compliance"]) as ledger:
        ledger.execute(SetKycThreshold("USD", Decimal(100)))

    with pytest.raises(BadSetting, match=r"asset\.kyc_threshold_set.*load compliance"):
        counterfoil.open_ledger(**counterfoil_options, features=[]).close()


def test_it_does_not_lead_the_expiry_of_approvals():
    """It cannot expire the request for an unloaded feature's action, and would hold the lock."""
    embedded_tasks = [task.name for task in list_tasks(FeatureSet()) if not task.requires_server]

    assert embedded_tasks == ["expire holds"]
