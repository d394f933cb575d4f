"""Startup validation of chain settings that needs the family's own library."""

import sys

import pytest

from counterfoil.domain.errors import InvalidInputError
from counterfoil.features.chains.infra.registry import ChainRegistry
from counterfoil.features.chains.settings import ChainSettings
from tests.features.chains.settings import format_chains_toml


def check_chain_config(name, contract, **overrides):
    token = {"symbol": "USDC", "contract": contract, "decimals": 6}
    chain = {"name": name, "rpc": ["http://unasked.invalid"], "tokens": [token], **overrides}
    ChainRegistry(ChainSettings(format_chains_toml(chain))).check()


@pytest.mark.parametrize(
    ("name", "contract"),
    [("tron", "TR7NHqjeKQxGTCi8q8ZY4pL8otSzgjLj6t"), ("solana", "So1" + "1" * 39 + "2")],
)
def test_malformed_address_error_names_setting(name, contract):
    check_chain_config(name, contract)
    with pytest.raises(InvalidInputError, match=f"contract on {name}"):
        check_chain_config(name, contract[:-1] + "0")
    with pytest.raises(InvalidInputError, match=f"cold on {name}"):
        check_chain_config(name, contract, cold="0x" + "11" * 20)


def test_missing_dependency_error_names_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "counterfoil.features.chains.infra.evm.adapter", None)
    with pytest.raises(InvalidInputError, match=r"counterfoil\[evm\]"):
        check_chain_config("ethereum", "0x" + "11" * 20)
