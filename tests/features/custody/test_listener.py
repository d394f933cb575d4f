"""The chain listener and the key vault, run step by step."""

from collections import Counter

import boto3
import msgspec
import pytest

from benchmarks.listener import store_deposit_addresses
from counterfoil.commands.accounting.wallets import SetFrozen
from counterfoil.commands.principals.standing import SetStatus
from counterfoil.commands.principals.users import AddCustomer
from counterfoil.domain.errors import ConflictError, UnavailableError, WalletFrozenError
from counterfoil.domain.money import Unit
from counterfoil.domain.user import User, UserStatus
from counterfoil.domain.wallet import Wallet, format_main_wallet_alias, format_wallet_alias
from counterfoil.features.chains.domain import (
    IncomingTransfer,
    Payment,
)
from counterfoil.features.chains.infra import rate_limits
from counterfoil.features.chains.infra.adapter import ChainUnavailableError, RangeTooWideError
from counterfoil.features.chains.infra.registry import ChainRegistry
from counterfoil.features.chains.infra.rpc import Endpoint
from counterfoil.features.custody.commands.deposits import CreditDeposit, ReleaseDeposit
from counterfoil.features.custody.domain.deposit import (
    Deposit,
    QuarantineReason,
    format_custody_wallet_name,
    format_quarantine_wallet_name,
)
from counterfoil.features.custody.infra import explorer_queue, explorers
from counterfoil.features.custody.infra.listeners import ListenerStateStore
from counterfoil.features.custody.infra.vault import Vault
from counterfoil.features.custody.tasks import listener as listening
from counterfoil.features.custody.tasks.listener import ChainListener
from counterfoil.features.custody.tasks.service import Custody
from tests.features.chains import evm
from tests.features.chains.settings import replace_settings
from tests.features.custody import etherscan
from tests.support.harness import make_unique_name, wait_until

USDC = Unit("USDC.ETHEREUM", 6)


@pytest.fixture(scope="module")
def chain():
    with evm.running("--slots-in-an-epoch", "5") as running:
        yield running


def configure_listener(direct, config, **settings):
    """Configure `direct` with the chain `config`, and return a new listener."""
    chains = msgspec.toml.encode({"chains": [config | {"poll_seconds": 3600}]}).decode()
    direct.settings = replace_settings(direct.settings, chains=chains, **settings)
    direct.engine = direct.new_engine()
    return ChainListener(direct.engine.get(Custody), "ethereum")


def catch_up(direct, listener):
    while direct.run(listener.credit_next_blocks()):
        pass


def create_user(direct):
    return direct.execute(AddCustomer(make_unique_name())).state(User).id


def get_address(direct, owner):
    return direct.run(direct.engine.get(Vault).get_or_create_address("ethereum", owner))


def find_wallet(direct, key):
    return direct.run(direct.engine.snapshots.find(Wallet, key))


def get_balance_minor(direct, user):
    """Return the USDC balance of `user` in minor units, or 0 if there is no wallet."""
    user_wallet = find_wallet(direct, format_main_wallet_alias(user, USDC.code))
    return user_wallet.balance_minor if user_wallet else 0


def test_listener_starts_at_head_and_adapts_range_to_provider_limit(direct, chain, monkeypatch):
    listener, user = configure_listener(direct, chain.unproxied), create_user(direct)
    chain.pay(chain.tokens["USDC"], [(get_address(direct, user), 1)])
    chain.finalise()
    catch_up(direct, listener)
    adapter, widths = direct.engine.get(ChainRegistry).get_adapter("ethereum"), []
    arrivals = adapter.fetch_arrivals

    async def fetch_limited_range(first, last, watched):
        widths.append(last - first + 1)
        if widths[-1] > 4:
            raise RangeTooWideError("too many blocks")
        return await arrivals(first, last, watched)

    monkeypatch.setattr(adapter, "fetch_arrivals", fetch_limited_range)
    for _ in range(6):
        chain.pay(
            chain.tokens["USDC"], [(get_address(direct, user), 10), (get_address(direct, "hot"), 5)]
        )
        chain.finalise()
    catch_up(direct, listener)
    assert get_balance_minor(direct, user) == 60
    assert widths[:5] == [24, 12, 6, 3, 4]
    assert direct.run(listener.rescan(1)) == (7, 1)
    assert get_balance_minor(direct, user) == 61


def test_calls_do_not_grow_with_the_addresses(direct, chain, monkeypatch):
    listener, user = configure_listener(direct, chain.unproxied), create_user(direct)
    calls, call = Counter(), Endpoint.call

    def count_call(endpoint, method, *params):
        calls[method] += 1
        return call(endpoint, method, *params)

    def measure_rpc_calls():
        chain.pay(chain.tokens["USDC"], [(get_address(direct, user), 1), (chain.new_address(), 1)])
        chain.finalise()
        calls.clear()
        catch_up(direct, listener)
        return dict(calls)

    catch_up(direct, listener)
    monkeypatch.setattr(Endpoint, "call", count_call)
    baseline_calls = measure_rpc_calls()
    store_deposit_addresses(direct.engine, {f"0x{n:040}": str(n) for n in range(100_000)})
    assert measure_rpc_calls() == baseline_calls
    assert (baseline_calls["eth_getLogs"], get_balance_minor(direct, user)) == (2, 2)


def test_wrong_decimals_stop_listener_before_asset_registration(direct, chain):
    token = {"symbol": "USDC", "contract": chain.tokens["USDC"], "decimals": 18}
    listener, before = (
        configure_listener(direct, chain.unproxied | {"tokens": [token]}),
        direct.head(),
    )
    with pytest.raises(ConflictError, match="6 decimals on the chain, not 18"):
        direct.run(listener.credit_next_blocks())
    assert direct.head() == before


@pytest.fixture
def explorer(chain, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    for name in ("REQUEST_INTERVAL_S", "INITIAL_RETRY_S", "CONFIRMATION_TIMEOUT_S"):
        monkeypatch.setattr(explorer_queue, name, 0.01)
    monkeypatch.setattr(rate_limits, "INITIAL_BACKOFF_S", 0.01)
    monkeypatch.setattr(explorers, "TIMEOUT_S", 600)
    with etherscan.run_etherscan(chain.node) as server:
        yield server


def send_deposit(direct, chain, user, amount_minor):
    transaction = chain.pay(chain.tokens["USDC"], [(get_address(direct, user), amount_minor)])
    chain.finalise()
    return transaction


def step_until(direct, listener, predicate):
    wait_until(lambda: catch_up(direct, listener) or predicate())


def get_checkpoint(direct):
    return direct.run(direct.engine.get(ListenerStateStore).fetch_checkpoint("ethereum"))


def list_pending_amounts(direct):
    pending = direct.run(direct.engine.get(ListenerStateStore).list_pending_deposits("ethereum"))
    return [int(deposit.arrival.amount) for deposit in pending]


def test_deposit_that_the_explorer_lacks_is_quarantined(direct, chain, explorer, monkeypatch):
    monkeypatch.setattr(explorer_queue, "CONFIRMATION_TIMEOUT_S", 600)
    listener = configure_listener(direct, chain.unproxied | {"explorer_api": explorer.url})
    user = create_user(direct)
    catch_up(direct, listener)
    explorer.responses[send_deposit(direct, chain, user, 7)] = etherscan.NOT_FOUND
    send_deposit(direct, chain, user, 2)
    step_until(direct, listener, lambda: get_balance_minor(direct, user) == 2)
    quarantine = format_wallet_alias(format_quarantine_wallet_name(USDC.code))
    assert find_wallet(direct, quarantine) is None
    monkeypatch.setattr(explorer_queue, "CONFIRMATION_TIMEOUT_S", 0)
    step_until(direct, listener, lambda: find_wallet(direct, quarantine))
    assert (get_balance_minor(direct, user), find_wallet(direct, quarantine).balance_minor) == (
        2,
        7,
    )


@pytest.mark.parametrize("response", [etherscan.RATE_LIMITED, etherscan.NO_RESPONSE])
def test_failing_check_delays_no_other_and_survives_a_restart(
    direct, chain, explorer, monkeypatch, response
):
    monkeypatch.setattr(listening, "FIRST_SPAN", 2)
    monkeypatch.setattr(listening, "MAX_SPAN", 2)
    listener = configure_listener(direct, chain.unproxied | {"explorer_api": explorer.url})
    user = create_user(direct)
    catch_up(direct, listener)
    explorer.responses[send_deposit(direct, chain, user, 7)] = response
    for amount_minor, expected_balance in ((20, 20), (300, 320)):
        send_deposit(direct, chain, user, amount_minor)
        step_until(
            direct,
            listener,
            lambda total=expected_balance: get_balance_minor(direct, user) == total,
        )
    assert list_pending_amounts(direct) == [7]
    listener.reset_progress()
    explorer.responses.clear()
    restarted = ChainListener(direct.engine.get(Custody), "ethereum")
    step_until(direct, restarted, lambda: get_balance_minor(direct, user) == 327)
    assert (
        find_wallet(direct, format_wallet_alias(format_quarantine_wallet_name(USDC.code))) is None
    )
    assert get_checkpoint(direct).block == chain.node.eth.block_number - evm.CONFIRMATIONS + 1
    assert (get_checkpoint(direct).error, list_pending_amounts(direct)) == (None, [])


def test_rescan_waits_for_the_explorer(direct, chain, explorer):
    listener = configure_listener(direct, chain.unproxied | {"explorer_api": explorer.url})
    user, first = create_user(direct), chain.node.eth.block_number
    explorer.responses[send_deposit(direct, chain, user, 7)] = etherscan.RATE_LIMITED
    send_deposit(direct, chain, user, 20)
    with pytest.raises(ConflictError, match="1 new, but the explorer has not confirmed 1"):
        direct.run(listener.rescan(first))
    explorer.responses.clear()
    assert direct.run(ChainListener(direct.engine.get(Custody), "ethereum").rescan(first)) == (2, 1)


def test_checkpoint_ahead_of_the_finalized_block_waits_for_it(direct, chain):
    listener, user = configure_listener(direct, chain.unproxied), create_user(direct)
    catch_up(direct, listener)
    send_deposit(direct, chain, user, 1)
    catch_up(direct, listener)
    checkpoint = get_checkpoint(direct)
    config = {key: value for key, value in chain.config.items() if key != "confirmations"}
    listener = configure_listener(direct, config)
    send_deposit(direct, chain, user, 20)
    catch_up(direct, listener)
    assert (get_balance_minor(direct, user), list_pending_amounts(direct)) == (1, [20])
    assert (get_checkpoint(direct).block, get_checkpoint(direct).halted) == (checkpoint.block, None)
    with pytest.raises(ChainUnavailableError, match="retry once it has caught up"):
        direct.run(listener.fetch_unprocessed())
    chain.proxy.reset()
    catch_up(direct, listener)
    assert (chain.proxy.calls["eth_getLogs"], list_pending_amounts(direct)) == (0, [20])
    chain.reorg(evm.CONFIRMATIONS + 1)
    catch_up(direct, listener)
    assert list_pending_amounts(direct) == []
    send_deposit(direct, chain, user, 300)
    chain.node.mine(10)  # anvil finalizes a block after two epochs.
    catch_up(direct, listener)
    assert get_balance_minor(direct, user) == 301


def test_uncreditable_deposit_is_quarantined(direct):
    def credit_deposit(user, minor):
        arrival = IncomingTransfer(
            make_unique_name(), 2**52 - 1, 1, "token", "sender", "receiver", str(minor)
        )
        return direct.execute(CreditDeposit("ethereum", USDC, arrival, user)).state(Deposit)

    def get_custody_balances():
        names = format_custody_wallet_name(USDC.code), format_quarantine_wallet_name(USDC.code)
        return [find_wallet(direct, format_wallet_alias(name)).balance_minor for name in names]

    frozen, suspended = create_user(direct), create_user(direct)
    assert credit_deposit(frozen, 1).doubt is None
    wallet_id = find_wallet(direct, format_main_wallet_alias(frozen, USDC.code)).id
    direct.execute(SetFrozen(wallet_id, True))
    direct.execute(SetStatus(suspended, UserStatus.SUSPENDED))
    first, second = credit_deposit(frozen, 20), credit_deposit(suspended, 300)
    assert first.doubt is second.doubt is QuarantineReason.CANNOT_RECEIVE
    oversized = credit_deposit(create_user(direct), 2**256 - 1)
    assert (oversized.doubt, oversized.booked, get_custody_balances()) == (
        QuarantineReason.TOO_LARGE,
        False,
        [321, 320],
    )
    with pytest.raises(WalletFrozenError):
        direct.execute(ReleaseDeposit(deposit=first.id))
    direct.execute(SetFrozen(wallet_id, False))
    direct.execute(ReleaseDeposit(deposit=first.id))
    seizure_wallet = direct.wallet(USDC.code)
    direct.execute(ReleaseDeposit(deposit=second.id, wallet=seizure_wallet))
    assert (
        get_balance_minor(direct, frozen),
        direct.fetch_snapshot_balance_minor(seizure_wallet),
        get_custody_balances(),
    ) == (21, 300, [321, 0])
    assert (
        direct.run(direct.new_engine().snapshots.find(Deposit, first.id)).arrival == first.arrival
    )


@pytest.fixture
def kms_key(local_aws):
    return boto3.Session().client("kms").create_key()["KeyMetadata"]["Arn"]


@pytest.mark.parametrize("keeper", ["file", "kms"])
def test_a_key_signs_only_for_its_owner(direct, chain, keeper, request):
    key = request.getfixturevalue("kms_key") if keeper == "kms" else None
    configure_listener(direct, chain.unproxied, custody_kms_key=key)
    vault, adapter = (
        direct.engine.get(Vault),
        direct.engine.get(ChainRegistry).get_adapter("ethereum"),
    )
    hot, funding, receiver = (
        get_address(direct, "hot"),
        get_address(direct, "funding"),
        chain.new_address(),
    )
    chain.give_coin(hot, 10**18)
    unsigned = direct.run(adapter.prepare(Payment(hot, receiver, None, "5", "test"), []))
    direct.run(adapter.broadcast(direct.run(vault.sign("ethereum", hot, unsigned))))
    chain.finalise()
    assert chain.balance(receiver) == 5
    direct.sql(
        "UPDATE counterfoil_vault"
        " SET ciphertext = (SELECT ciphertext FROM counterfoil_vault WHERE owner = 'hot')"
    )
    with pytest.raises(UnavailableError, match=r"not (open|decrypt) the key of funding"):
        direct.run(vault.sign("ethereum", funding, unsigned))


def test_tampered_vault_row_cannot_redirect_deposit(direct, chain):
    listener = configure_listener(direct, chain.unproxied)
    user, other = create_user(direct), create_user(direct)
    catch_up(direct, listener)
    chain.pay(chain.tokens["USDC"], [(get_address(direct, user), 9)])
    chain.finalise()
    get_address(direct, "hot")
    update_sql = "UPDATE counterfoil_vault SET {} = %s WHERE owner = %s"
    direct.sql(update_sql.format("address"), [chain.new_address(), "hot"])
    direct.sql(update_sql.format("owner"), [other, user])
    for coroutine in (
        direct.engine.get(Vault).get_or_create_address("ethereum", "hot"),
        listener.credit_next_blocks(),
    ):
        with pytest.raises(UnavailableError, match="has been altered"):
            direct.run(coroutine)
    direct.sql(update_sql.format("owner"), [user, other])
    catch_up(direct, listener)
    assert (get_balance_minor(direct, user), get_balance_minor(direct, other)) == (9, 0)


def test_wrong_key_file_cannot_create_address(direct, chain, tmp_path):
    configure_listener(direct, chain.unproxied)
    get_address(direct, "hot")
    (tmp_path / "key").write_text("k" * 32)
    configure_listener(direct, chain.unproxied, custody_key_file=str(tmp_path / "key"))
    with pytest.raises(UnavailableError, match="not the one"):
        get_address(direct, "funding")
