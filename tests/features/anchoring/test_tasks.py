"""Anchoring, against anvil and a fake Soroban RPC server."""

import logging
import secrets
from base64 import b64decode
from contextlib import contextmanager
from datetime import datetime

import psycopg
import pytest
from msgspec.structs import replace

from counterfoil.audit import merkle
from counterfoil.audit.checkpoint import parse_checkpoint
from counterfoil.bootstrap import load_settings
from counterfoil.commands.write_path.unit_of_work import Command
from counterfoil.domain.errors import ConflictError
from counterfoil.domain.model import OPERATOR
from counterfoil.features.anchoring.domain import Anchors, derive_anchors_id
from counterfoil.features.anchoring.infra.chain import ChainError
from counterfoil.features.anchoring.settings import AnchorSettings
from counterfoil.features.anchoring.tasks import Anchoring
from counterfoil.features.anchoring.views import build_anchor_views
from counterfoil.features.attestations.domain.attestation import Attestation, AttestationMade
from counterfoil.infra.background.effects import pause_effects
from counterfoil.infra.settings import BadSetting
from tests.features.anchoring import soroban
from tests.features.chains.proxy import API_KEY, run_proxy
from tests.features.chains.settings import replace_settings
from tests.support.anvil import CHAIN_ID
from tests.support.direct import InProcessLedger
from tests.support.harness import (
    build_clock_offset_sql,
    find_free_port,
    get_response_data,
    wait_until,
)

EVM, STELLAR = f"evm:{CHAIN_ID}", f"stellar:{soroban.PASSPHRASE}"
TABLES = "SELECT tablename FROM pg_tables WHERE schemaname = 'public' AND tablename !~ 'tracking'"


class Attest(Command):
    root: str

    def decide(self, unit_of_work):
        event_fields = (
            OPERATOR,
            OPERATOR,
            "2026-11",
            "UTC",
            unit_of_work.at,
            unit_of_work.at,
            "supplied",
        )
        unit_of_work.start(AttestationMade(*event_fields, self.root, 1, (), 2))


class AnchorDriver:
    """Drives the anchoring task of one `network` step by step."""

    def __init__(self, direct, network, **settings):
        self.direct, self.network = direct, network
        self.configure(**settings)

    def configure(self, **settings):
        engine = self.direct.engine
        self.direct.settings = engine.settings = replace_settings(engine.settings, **settings)
        engine.override_services({AnchorSettings: engine.settings.get_section(AnchorSettings)})

    def create_attestation(self):
        attestation = self.direct.execute(Attest(secrets.token_hex(32))).state(Attestation)
        self.direct.project()
        return attestation

    def run_step(self):
        return self.direct.run(
            self.direct.engine.create_service(Anchoring).advance_network(self.network)
        )

    def run_until_idle(self, rounds=1):
        for _ in range(rounds):
            while self.run_step():
                pass

    def get_anchors(self, attestation):
        lookup = self.direct.engine.snapshots.find(Anchors, derive_anchors_id(attestation.id))
        return build_anchor_views(self.direct.run(lookup))

    def count_signed(self):
        return sum(record.topic == "anchor.signed" for record in self.direct.chain())

    @contextmanager
    def restore_copy(self, database_url):
        """Yield a driver for a copy of the ledger, with effects paused as after a restore."""
        with InProcessLedger(database_url) as copy:
            with (
                psycopg.connect(self.direct.settings.database_url) as source,
                psycopg.connect(database_url) as target,
            ):
                for (table,) in source.execute(TABLES).fetchall():
                    target.execute("SET session_replication_role = replica")
                    target.execute(f"DELETE FROM {table}")
                    with (
                        source.cursor().copy(f"COPY {table} TO STDOUT") as rows,
                        target.cursor().copy(f"COPY {table} FROM STDIN") as target_copy,
                    ):
                        for row in rows:
                            target_copy.write(row)
                pause_effects(target, self.direct.head())
            copy.project()
            copy.engine.settings = replace(self.direct.settings, database_url=database_url)
            yield AnchorDriver(copy, self.network)


@pytest.fixture
def account(anvil):
    yield anvil.account()
    anvil.rpc("evm_setAutomine", True)


@pytest.fixture
def evm(direct, anvil, account):
    return AnchorDriver(
        direct,
        EVM,
        anchor_evm_url=anvil.url,
        anchor_evm_key=account.key.hex(),
        anchor_evm_chain_id=CHAIN_ID,
        anchor_evm_confirmations=1,
    )


@pytest.fixture
def node():
    with soroban.running() as running:
        yield running


@pytest.fixture
def stellar(direct, node, monkeypatch):
    monkeypatch.setattr("counterfoil.features.anchoring.infra.soroban.TIMEOUT_S", 1)
    return AnchorDriver(
        direct,
        STELLAR,
        anchor_soroban_url=node.url,
        anchor_soroban_key=node.key.secret,
        anchor_soroban_contract=soroban.CONTRACT,
        anchor_soroban_passphrase=soroban.PASSPHRASE,
    )


def test_server_anchors_attestations_and_checkpoints(new_ledger, anvil, account, node):
    settings = {
        "EVM_URL": anvil.url,
        "EVM_KEY": account.key.hex(),
        "EVM_CHAIN_ID": str(CHAIN_ID),
        "EVM_CONFIRMATIONS": "1",
        "SOROBAN_URL": node.url,
        "SOROBAN_KEY": node.key.secret,
        "SOROBAN_CONTRACT": soroban.CONTRACT,
        "SOROBAN_PASSPHRASE": soroban.PASSPHRASE,
        "CHECKPOINT_MINUTES": "60",
    }
    environment = {f"COUNTERFOIL_ANCHOR_{name}": value for name, value in settings.items()}
    ledger = new_ledger(COUNTERFOIL_LOG_LEVEL="debug", **environment).start("--demo", workers=1)
    owner = ledger.corporate()
    owner.headers["x-business-id"] = get_response_data(
        owner.post("/businesses", json={"name": "Shop"})
    )["id"]
    sale = {"id": "1", "date": "2025-11-03", "amount": "5", "currency": "USD", "type": "payment"}
    attestation = get_response_data(
        owner.command("/attestations", {"period": "2025-11", "records": [sale]})
    )
    assert (attestation["status"], attestation["anchors"]) == ("SEALED", [])

    def get_attestation():
        return get_response_data(owner.get(f"/attestations/{attestation['id']}"))

    def read_anchored_root(anchor):
        if anchor["network"] == STELLAR:
            return node.stored[anchor["label"]][0].hex()
        return anvil.eth.get_transaction(anchor["transaction"])["input"][:32].hex()

    def list_checkpoint_anchors():
        checkpoint_views = ledger.client().all("/audit/anchors")
        return [(item, anchor) for item in checkpoint_views for anchor in item["anchors"]]

    wait_until(lambda: len(get_attestation()["anchors"]) == len(list_checkpoint_anchors()) == 2)
    assert get_attestation()["status"] == "ANCHORED"
    assert [read_anchored_root(anchor) for anchor in get_attestation()["anchors"]] == [
        attestation["root"]
    ] * 2
    latest = parse_checkpoint(owner.get("/audit/checkpoint").text)
    for checkpoint, anchor in list_checkpoint_anchors():
        size, root = checkpoint["size"], bytes.fromhex(read_anchored_root(anchor))
        consistency = get_response_data(
            owner.get("/audit/consistency", params={"from": size, "to": latest.size})
        )
        proof = [b64decode(item) for item in consistency["proof"]]
        assert merkle.verify_consistency(latest.root, latest.size, root, size, proof)
    assert anvil.eth.get_transaction_count(account.address) == len(node.sent) == 2
    log_text = ledger.log_path.read_text()
    assert not [
        name for name in settings if name[-3:] in ("URL", "KEY") and settings[name] in log_text
    ]
    ledger.cli("audit", "verify")


def test_anchor_waits_for_confirmations_across_reorg(evm, anvil, account):
    evm.configure(anchor_evm_confirmations=3)
    anvil.mine(3)
    attestation = evm.create_attestation()
    evm.run_until_idle()
    anvil.mine()
    evm.run_until_idle()
    assert not evm.get_anchors(attestation)
    anvil.rpc("anvil_reorg", 2, [])
    assert anvil.eth.get_transaction_count(account.address) == 0
    evm.run_until_idle()
    anvil.mine(2)
    evm.run_until_idle()
    (anchor,) = evm.get_anchors(attestation)
    transaction = anvil.eth.get_transaction(anchor.transaction)
    assert (
        transaction["input"]
        == bytes.fromhex(attestation.root) + f"2026-11/{attestation.id}".encode()
    )
    assert (transaction["from"], transaction["blockNumber"]) == (account.address, anchor.block)
    assert evm.count_signed() == anvil.eth.get_transaction_count(account.address) == 1


def test_transaction_is_signed_again_only_after_its_nonce_is_used(evm, anvil, account):
    attestation = evm.create_attestation()
    anvil.rpc("evm_setAutomine", False)
    evm.run_until_idle(2)
    anvil.rpc("anvil_dropAllTransactions")
    evm.run_until_idle(2)
    assert evm.count_signed() == anvil.eth.get_transaction_count(account.address, "pending") == 1
    anvil.rpc("anvil_dropAllTransactions")
    anvil.rpc("evm_setAutomine", True)
    other = {"to": account.address, "nonce": 0, "gas": 21_000, "gasPrice": 10**10}
    raw = account.sign_transaction(other | {"chainId": CHAIN_ID}).raw_transaction
    anvil.eth.wait_for_transaction_receipt(anvil.eth.send_raw_transaction(raw))
    evm.run_until_idle()
    anvil.mine()
    evm.run_until_idle()
    (anchor,) = evm.get_anchors(attestation)
    assert (anvil.eth.get_transaction(anchor.transaction)["nonce"], evm.count_signed()) == (1, 2)


def test_an_anchor_is_confirmed_by_the_finalized_tag_by_default(evm, anvil):
    evm.configure(
        anchor_evm_confirmations=load_settings({})
        .get_section(AnchorSettings)
        .anchor_evm_confirmations
    )
    attestation = evm.create_attestation()
    evm.run_until_idle()
    anvil.mine(20)
    evm.run_until_idle()
    assert not evm.get_anchors(attestation)
    anvil.mine(50)
    evm.run_until_idle()
    assert len(evm.get_anchors(attestation)) == 1


def test_a_replaced_transaction_that_is_mined_becomes_the_anchor(evm, direct, anvil, account):
    attestation = evm.create_attestation()
    anvil.rpc("evm_setAutomine", False)
    evm.run_until_idle()
    direct.sql(build_clock_offset_sql("4 minutes"))
    assert evm.run_step()  # The replacement is stored, and not yet broadcast.
    anvil.mine()
    evm.run_until_idle()
    (anchor,) = evm.get_anchors(attestation)
    assert anvil.eth.get_transaction(anchor.transaction)["nonce"] == 0
    assert (evm.count_signed(), anvil.eth.get_transaction_count(account.address, "pending")) == (
        2,
        1,
    )


def test_reverted_transaction_is_retried_with_next_nonce(evm, direct, anvil, account):
    attestation = evm.create_attestation()
    assert evm.run_step()
    anvil.rpc("anvil_setCode", account.address, "0x60006000fd")  # It reverts every call.
    evm.run_until_idle()
    anvil.mine()
    evm.run_until_idle()
    assert (evm.get_anchors(attestation), anvil.eth.get_transaction_count(account.address)) == (
        [],
        1,
    )
    anvil.rpc("anvil_setCode", account.address, "0x")
    direct.sql(build_clock_offset_sql("2 minutes"))
    evm.run_until_idle()
    anvil.mine()
    evm.run_until_idle()
    (anchor,) = evm.get_anchors(attestation)
    assert anvil.eth.get_transaction(anchor.transaction)["nonce"] == 1


def test_missing_receipt_raises_and_signs_nothing(evm, anvil):
    with run_proxy(anvil.url) as proxy:
        evm.configure(anchor_evm_url=proxy.url)
        attestation = evm.create_attestation()
        evm.run_until_idle()
        anvil.mine()
        proxy.rewrite["eth_getTransactionReceipt"] = lambda _: None
        with pytest.raises(ChainError, match="no receipt"):
            evm.run_until_idle()
        proxy.reset()
        evm.run_until_idle()
    assert evm.count_signed() == len(evm.get_anchors(attestation)) == 1


def test_api_key_is_redacted_from_rpc_error(evm, anvil):
    with run_proxy(anvil.url) as proxy:
        evm.configure(anchor_evm_url=proxy.url)
        proxy.refuse["eth_sendRawTransaction"] = f"the plan of {API_KEY} is used up"
        evm.create_attestation()
        with pytest.raises(ChainError, match=r"the plan of \.\.\. is used up"):
            evm.run_until_idle()


def test_resubmission_with_used_sequence_number_is_not_a_failure(stellar, node):
    attestation = stellar.create_attestation()
    stellar.run_until_idle()
    saved_history, node.history = node.history, {}  # Applied, but not yet indexed by this node.
    stellar.run_until_idle()
    node.history = saved_history
    stellar.run_until_idle()
    assert stellar.count_signed() == len(stellar.get_anchors(attestation)) == 1


def test_two_workers_submit_once(stellar, direct, node):
    attestation, engines = stellar.create_attestation(), [direct.engine, direct.new_engine()]
    results = direct.together(
        *(engine.get(Anchoring).advance_network(STELLAR) for engine in engines)
    )
    assert all(isinstance(result, bool | ConflictError) for result in results)
    stellar.run_until_idle(2)
    assert stellar.count_signed() == len(node.history) == len(stellar.get_anchors(attestation)) == 1


@pytest.mark.parametrize("chain", ["evm", "stellar"])
def test_restored_ledger_recovers_published_anchors(
    chain, request, new_database, anvil, account, node
):
    worker = request.getfixturevalue(chain)
    attestations = [worker.create_attestation() for _ in range(3)]
    with worker.restore_copy(new_database()) as copy:
        for _ in range(4):
            worker.run_until_idle()
            anvil.mine(5)
        copy.run_until_idle()
        assert not copy.get_anchors(attestations[0])
        copy.direct.run(copy.direct.engine.effects.resume())
        copy.run_until_idle()
        assert copy.count_signed() == 0
        for attestation in attestations:
            (before,), (after,) = worker.get_anchors(attestation), copy.get_anchors(attestation)
            assert after.transaction == (before.transaction if chain == "evm" else None)
    assert anvil.eth.get_transaction_count(account.address) + len(node.sent) == 3


def test_timeouts_and_try_again_later_resubmit_same_transaction(stellar, node):
    attestation = stellar.create_attestation()
    node.script = ["TRY_AGAIN_LATER", "LOST", "TRY_AGAIN_LATER", "UNANSWERED"]
    for _ in range(2):
        stellar.run_until_idle()
        with pytest.raises(ChainError, match="failed: ConnectionError"):
            stellar.run_until_idle()
        assert not stellar.get_anchors(attestation)
    stellar.run_until_idle(2)
    (anchor,) = stellar.get_anchors(attestation)
    assert node.sent == [anchor.transaction] * 4
    timestamp = int(datetime.fromisoformat(attestation.created_at).timestamp())
    assert node.stored == {
        anchor.label: [bytes.fromhex(attestation.root), timestamp, 2, None, None]
    }


def test_an_expired_transaction_is_replaced_unless_the_contract_has_its_root(stellar, node):
    attestation = stellar.create_attestation()
    node.script = ["TRY_AGAIN_LATER"]
    stellar.run_until_idle()
    for _ in range(2):
        node.history.clear()  # In iteration 2, it is applied but pruned from the history.
        node.ahead_s = 400
        assert stellar.run_step()
        node.ahead_s = 0
        stellar.run_until_idle()
    assert stellar.count_signed() == len(node.sent) == 2
    assert list(node.stored) == [anchor.label for anchor in stellar.get_anchors(attestation)]


def test_failed_transaction_is_not_an_anchor_and_retry_backs_off(stellar, direct, node):
    attestation = stellar.create_attestation()
    node.script = ["FAILED"]
    stellar.run_until_idle(3)
    assert (len(node.sent), stellar.get_anchors(attestation)) == (1, [])
    direct.sql(build_clock_offset_sql("2 minutes"))
    stellar.run_until_idle(2)
    assert [anchor.transaction for anchor in stellar.get_anchors(attestation)] == node.sent[1:]


def test_wrong_network_or_excessive_fee_prevents_signing(evm, stellar):
    evm.create_attestation()
    evm.configure(anchor_evm_chain_id=1, anchor_soroban_max_fee_stroops=100)
    with pytest.raises(ChainError, match="of chain 31337, not 1"):
        evm.run_until_idle()
    with pytest.raises(ChainError, match="the limit is 100"):
        stellar.run_until_idle()
    stellar.configure(anchor_soroban_passphrase="Another")
    with pytest.raises(ChainError, match="not 'Another'"):
        stellar.run_until_idle()
    assert evm.count_signed() == 0


def test_errors_and_logs_omit_rpc_url(evm, stellar, caplog):
    caplog.set_level(logging.DEBUG)
    url = f"http://127.0.0.1:{find_free_port()}/provider-key"
    evm.configure(anchor_evm_url=url, anchor_soroban_url=url)
    evm.create_attestation()
    for worker in (evm, stellar):
        with pytest.raises(ChainError) as raised:
            worker.run_until_idle()
        assert "provider-key" not in str(raised.value) + caplog.text


@pytest.mark.parametrize(
    ("name", "value", "expected_message"),
    [
        ("EVM_KEY", "ab" * 32, "also needs COUNTERFOIL_ANCHOR_EVM_URL"),
        ("EVM_KEY", "ab" * 31, "EVM_KEY is not valid"),
        ("SOROBAN_KEY", "S" * 56, "also needs COUNTERFOIL_ANCHOR_SOROBAN_URL"),
        ("CHECKPOINT_MINUTES", "60", "needs a chain"),
    ],
)
def test_invalid_setting_error_has_name_but_not_value(name, value, expected_message):
    with pytest.raises(BadSetting, match=expected_message) as raised:
        load_settings({f"COUNTERFOIL_ANCHOR_{name}": value})
    assert value not in str(raised.value)
