"""Deposits and withdrawals through a real server, on anvil."""

from decimal import Decimal

import pytest

from tests.features.chains import evm
from tests.features.chains.proxy import API_KEY
from tests.features.chains.settings import format_chains_toml
from tests.support.browser import BrowserClient
from tests.support.harness import (
    ROOT_PASSWORD,
    get_mail_body,
    get_response_data,
    get_response_error,
    make_unique_name,
    wait_until,
)
lazy from tests.features.escrow.support import create_escrow_through_steps

SYMBOLS = "USDC", "DAI", "USDT"
USDC = "USDC.ETHEREUM"


@pytest.fixture(scope="module")
def chain():
    with evm.running() as running:
        running.cold = running.new_address()
        yield running


@pytest.fixture(scope="module")
def ledger(new_module_ledger, chain):
    terms = {"USDC": {"approval_threshold": "50", "hot_limit": "60"}, "DAI": {}}
    terms["USDT"] = {"approval_threshold": "50"}
    tokens = [t | terms[t["symbol"]] for t in chain.config["tokens"] if t["symbol"] in SYMBOLS]
    chain.proxy.down = True
    rpc = [chain.proxy.url, chain.node.url]
    config = chain.config | {"rpc": rpc, "tokens": tokens, "cold": chain.cold}
    started = new_module_ledger(COUNTERFOIL_CHAINS=format_chains_toml(config)).start(
        "--demo", workers=1
    )
    wait_until(lambda: get_chain_status(started).get("checkedAt"))
    return started


def get_chain_status(ledger):
    return get_response_data(ledger.service.get("/admin/chains"))[0]


def finalise_and_wait(ledger, chain):
    """Finalise the current head, and wait until the listener has credited it."""
    head = int(chain.node.rpc("eth_blockNumber"), 16)
    chain.finalise()
    wait_until(lambda: get_chain_status(ledger)["creditedBlock"] >= head, 20)


def send_deposits(ledger, chain, address, *amounts, symbol="USDC"):
    transaction = chain.pay(
        chain.tokens[symbol], [(address, amount_minor) for amount_minor in amounts]
    )
    finalise_and_wait(ledger, chain)
    return transaction


def get_deposit_address(user):
    return get_response_data(user.get("/deposit-addresses"))[0]["address"]


def get_balance(user, currency=USDC):
    wallet = user.own_wallets().get(currency)
    return wallet and user.balance(wallet["id"])


def list_deposit_statuses(user):
    return [deposit["status"] for deposit in user.all("/deposits")]


def create_escrow(buyer, seller, **terms):
    """Create an escrow, and return its API path and deposit address."""
    body = {"title": "Lamp", "amount": 10, "currency": USDC, "sellerEmail": seller.user["email"]}
    path = f"/escrows/{get_response_data(buyer.post('/escrows', json=body | terms))['id']}"
    return path, get_response_data(buyer.get(f"{path}/deposit-addresses"))[0]["address"]


def sanction_address(ledger, address, directory):
    """Load a sanctions list that contains only `address`."""
    remark = f"Digital Currency Address - ETH {address.lower()}."
    (directory / "sdn.csv").write_text(f'1,"EXAMPLE MIXER",-0-,"CYBER2"{",-0-" * 7},"{remark}"\n')
    (directory / "alt.csv").write_text('1,1,"aka","SAMPLE MIXER",-0-\n')
    (directory / "sdn_comments.csv").write_text("")
    ledger.cli("sanctions", "load", directory)


def get_reconciliation(ledger):
    return get_response_data(ledger.service.get("/admin/chains/reconciliation"))


def request_withdrawal(client, address, amount="30", symbol="USDC", key=None, **extra_fields):
    body = {"currency": f"{symbol}.ETHEREUM", "amount": amount, "address": address, **extra_fields}
    return client.command("/withdrawals", body, key)


@pytest.fixture
def funded_gas(ledger, chain):
    """Fund the gas addresses. Empty them afterwards, so that no sweep disturbs the reorg tests."""
    tiers = [tier["address"] for tier in get_reconciliation(ledger)["gas"]]
    for address in tiers:
        chain.give_coin(address, 10**18)
    yield
    for address in tiers:
        chain.node.rpc("anvil_setBalance", address, "0x0")


@pytest.mark.usefixtures("funded_gas")
@pytest.mark.requires("escrow")
def test_deposit_escrow_release_sweep_and_withdrawal_reconcile_to_zero(ledger, chain):
    """Must run first, while the ledger has no other token balances."""

    def mine_until(predicate):
        return wait_until(lambda: chain.finalise() or predicate())

    def to_minor_units(symbol, major):
        return major * 10 ** evm.TOKENS[symbol][0]

    def get_balances(user):
        wallets = user.own_wallets()
        return [Decimal(wallets.get(f"{s}.ETHEREUM", {}).get("balance", 0)) for s in SYMBOLS]

    buyer, seller, admin = ledger.new_user(), ledger.new_user(), ledger.admin()
    (deposit_address,) = get_response_data(buyer.get("/deposit-addresses"))
    for symbol in SYMBOLS:
        chain.pay(chain.tokens[symbol], [(deposit_address["address"], to_minor_units(symbol, 100))])
    mine_until(lambda: get_balances(buyer) == [100] * 3)
    for symbol in SYMBOLS:
        steps = "accept", "fund", "start", "deliver", "approve"
        create_escrow_through_steps(buyer, seller, *steps, amount=80, currency=f"{symbol}.ETHEREUM")
    released = get_balances(seller)

    external_address, key = chain.new_address(), make_unique_name()
    withdrawals = [
        get_response_data(request_withdrawal(seller, external_address, symbol=s, key=key + s), 201)
        for s in SYMBOLS
    ]
    assert [item["status"] for item in withdrawals] == ["QUEUED", "AWAITING_APPROVAL", "QUEUED"]
    assert (
        get_response_data(request_withdrawal(seller, external_address, key=key + "USDC"), 201)
        == withdrawals[0]
    )
    (approval,) = admin.all("/admin/approvals", status="PENDING")
    assert approval["request"]["withdrawalId"] == withdrawals[1]["id"]
    (alert,) = wait_until(lambda: ledger.mail(admin.user["email"]))
    assert (approval["id"] in get_mail_body(alert), "needs approval" in alert["Subject"]) == (
        True,
        True,
    )
    get_response_data(admin.post(f"/admin/approvals/{approval['id']}/approve"))

    mine_until(lambda: len(seller.all("/withdrawals", status="COMPLETED")) == 3)
    mine_until(lambda: admin.all("/admin/payouts", type="COLD", status="COMPLETED"))
    for symbol in SYMBOLS:
        assert chain.balance(external_address, chain.tokens[symbol]) == to_minor_units(symbol, 30)
        assert chain.balance(deposit_address["address"], chain.tokens[symbol]) == 0
    assert get_balances(seller) == [item - 30 for item in released]
    paid = get_response_data(seller.get(f"/withdrawals/{withdrawals[0]['id']}"))
    assert paid["explorerUrl"] == "https://etherscan.io/tx/" + paid["transactionHash"]
    assert buyer.all("/withdrawals") == []
    titles = [item["title"] for item in seller.all("/notifications")]
    assert "Withdrawal of 30.000000 USDC.ETHEREUM completed" in titles
    assert "WITHDRAWAL" in {item["type"] for item in seller.all("/transactions/history")}

    tokens = ledger.report("chains", "reconcile")["tokens"]
    assert [(Decimal(t["ledger"]), Decimal(t["difference"])) for t in tokens] == [(70, 0)] * 3
    assert Decimal(tokens[0]["cold"]) > 0
    chain.pay(chain.tokens["USDC"], [(chain.cold, 1)])
    chain.finalise()
    assert "0.000001" in ledger.cli("chains", "reconcile", status=1).stdout
    ledger.cli("audit", "verify")
    log_text = ledger.log_path.read_text()
    assert ("endpoint 1 is not used" in log_text, API_KEY in log_text) == (True, False)


def test_custody_page_shows_deposit_and_withdraws_once(ledger, chain):
    user, external_address = ledger.new_user(), chain.new_address()
    browser = BrowserClient(ledger).log_in(user.user["email"], ROOT_PASSWORD).open("/custody")
    send_deposits(ledger, chain, browser.page.pre.text, 55 * 10**6)
    assert f"55.000000 {USDC}" in browser.open("/custody").text

    assert (
        external_address in browser.submit("/custody", amount="51", address=external_address).text
    )
    browser.post("/custody", data=browser.fields("/custody"))
    assert "Awaiting approval" in browser.submit("/custody").text
    (withdrawal,) = user.all("/withdrawals")
    assert (withdrawal["amount"], withdrawal["address"]) == ("51.000000", external_address)
    assert "Cancelled" in browser.submit(f"/withdrawals/{withdrawal['id']}/cancel").text


def test_malformed_cold_address_prevents_startup(new_ledger, chain):
    ledger = new_ledger(COUNTERFOIL_CHAINS=format_chains_toml(chain.config | {"cold": "0x12"}))
    error_output = ledger.cli("worker", status=2).stderr
    assert "COUNTERFOIL_CHAINS is not valid: cold on ethereum" in error_output


def test_invalid_withdrawals_are_rejected(ledger, chain):
    user, external_address = ledger.new_user(**{"DAI.ETHEREUM": "20000"}), chain.new_address()
    custody_addresses = [tier["address"] for tier in get_reconciliation(ledger)["gas"]]
    for address in (
        *custody_addresses,
        chain.cold.lower(),
        chain.tokens["DAI"],
        "0x12",
        "0x" + "0" * 40,
    ):
        assert get_response_error(request_withdrawal(user, address, symbol="DAI")) == (
            400,
            "VALIDATION_ERROR",
        )
    assert get_response_error(request_withdrawal(user, external_address, "0.5", "DAI")) == (
        400,
        "VALIDATION_ERROR",
    )
    assert get_response_error(request_withdrawal(user, external_address, "10001", "DAI")) == (
        422,
        "DAILY_LIMIT_REACHED",
    )
    assert get_response_error(request_withdrawal(user, external_address)) == (
        422,
        "INSUFFICIENT_FUNDS",
    )
    assert get_response_error(request_withdrawal(user, external_address, symbol="NONE")) == (
        404,
        "NOT_FOUND",
    )
    assert get_response_error(request_withdrawal(ledger.service, external_address)) == (
        400,
        "VALIDATION_ERROR",
    )
    body = {"currency": "DAI.ETHEREUM", "amount": 1, "address": external_address}
    assert get_response_error(user.post("/withdrawals", json=body)) == (
        400,
        "IDEMPOTENCY_KEY_REQUIRED",
    )


def test_administrator_can_cancel_but_not_approve_own_withdrawal(ledger, chain):
    admin = ledger.admin()
    wallet = get_response_data(admin.post("/accounts/wallets", json={"currency": "DAI.ETHEREUM"}))[
        "id"
    ]
    ledger.service.fund(wallet, "30", "DAI.ETHEREUM")
    for requester, extra_fields in ((admin, {}), (ledger.service, {"userId": admin.user["id"]})):
        withdrawal = get_response_data(
            request_withdrawal(requester, chain.new_address(), symbol="DAI", **extra_fields)
        )
        approval = f"/admin/approvals/{withdrawal['approvalId']}"
        assert get_response_error(admin.post(f"{approval}/approve")) == (403, "FORBIDDEN")
        assert Decimal(admin.balance(wallet, "available")) == 0
        assert (
            get_response_data(admin.post(f"/withdrawals/{withdrawal['id']}/cancel"))["status"]
            == "CANCELLED"
        )
        assert get_response_data(admin.get(approval))["status"] == "REJECTED"
        assert Decimal(admin.balance(wallet, "available")) == 30


def test_a_newly_sanctioned_address_is_refused_and_not_paid(ledger, chain, tmp_path):
    user, sanctioned_address = ledger.new_user(**{"DAI.ETHEREUM": "60"}), chain.new_address()
    withdrawal = get_response_data(request_withdrawal(user, sanctioned_address, symbol="DAI"))
    sanction_address(ledger, sanctioned_address, tmp_path)
    assert get_response_error(request_withdrawal(user, sanctioned_address, symbol="DAI")) == (
        400,
        "VALIDATION_ERROR",
    )
    wait_until(
        lambda: (
            get_response_data(user.get(f"/withdrawals/{withdrawal['id']}"))["status"] == "CANCELLED"
        )
    )


def test_each_transfer_is_credited_once_in_its_own_decimals(ledger, chain):
    user = ledger.new_user()
    address, first = get_deposit_address(user), int(chain.node.rpc("eth_blockNumber"), 16) + 1
    assert address == get_deposit_address(user) != get_deposit_address(ledger.new_user())
    chain.pay(chain.unlisted, [(address, 7)])
    chain.pay_and_fail(chain.tokens["USDC"], address, 7)
    chain.pay(chain.tokens["DAI"], [(address, 10**18)])
    transaction = send_deposits(ledger, chain, address, 1_500_000, 1_500_000)

    assert "found: 3. New: 0." in ledger.cli("chains", "rescan", "ethereum", "--from", first).stdout
    assert (get_balance(user), get_balance(user, "DAI.ETHEREUM")) == ("3.000000", "1." + "0" * 18)
    assert list_deposit_statuses(user) == ["CREDITED"] * 3
    assert user.all("/deposits")[0]["explorerUrl"] == f"https://etherscan.io/tx/{transaction}"
    assert list_deposit_statuses(ledger.new_user()) == []
    assert get_response_data(user.get("/chains"))[0]["tokens"][0]["currency"] == USDC
    assert user.all("/notifications")[0]["title"] == f"Your deposit of 1.500000 {USDC} has arrived"
    wait_until(
        lambda: any(transaction in get_mail_body(m) for m in ledger.mail(user.user["email"]))
    )
    transaction_id = user.all("/transactions/history", walletId=user.own_wallets()[USDC]["id"])[0][
        "id"
    ]
    reversal = ledger.service.post(
        f"/admin/transactions/{transaction_id}/reverse", json={"reason": "No"}
    )
    assert "DEPOSIT" in reversal.json()["error"]["message"]


def test_reorg_before_finality_credits_nothing(ledger, chain):
    user = ledger.new_user()
    chain.pay(chain.tokens["USDC"], [(get_deposit_address(user), 2_000_000)])
    wait_until(lambda: list_deposit_statuses(user) == ["PENDING"], 20)
    dropped = chain.reorg(1)
    finalise_and_wait(ledger, chain)
    wait_until(lambda: list_deposit_statuses(user) == [], 20)
    assert get_balance(user) is None
    chain.remine(dropped)
    finalise_and_wait(ledger, chain)
    assert (list_deposit_statuses(user), get_balance(user)) == (["CREDITED"], "2.000000")


@pytest.mark.requires("escrow")
def test_deposits_fund_escrow_and_excess_goes_to_buyer(ledger, chain):
    buyer, seller = ledger.new_user(), ledger.new_user()
    path, address = create_escrow(buyer, seller)
    get_response_data(seller.post(f"{path}/accept", json={}))
    send_deposits(ledger, chain, address, 4_000_000)
    escrow = get_response_data(buyer.get(path))
    assert (escrow["status"], escrow["prepaidAmount"]) == ("ACCEPTED", "4.000000")
    assert get_response_data(buyer.get(f"{path}/deposit-addresses"))[0]["amountDue"] == "6.000000"
    assert get_balance(buyer) == "0.000000"
    send_deposits(ledger, chain, address, 7_000_000)
    assert (get_response_data(buyer.get(path))["status"], get_balance(buyer)) == (
        "FUNDED",
        "1.000000",
    )
    for party, action in (seller, "start"), (seller, "deliver"), (buyer, "approve"):
        get_response_data(party.post(f"{path}/{action}", json={}))
    chain.pay(chain.tokens["USDT"], [(address, 5)])
    send_deposits(ledger, chain, address, 2_000_000)
    assert (get_balance(buyer), get_balance(buyer, "USDT.ETHEREUM")) == ("3.000000", "0.000005")
    assert ledger.service.balance(escrow["walletId"]) == "0.000000"


@pytest.mark.requires("escrow")
def test_milestones_are_funded_in_order_and_cancelling_returns_the_rest(ledger, chain):
    buyer, seller = ledger.new_user(), ledger.new_user()
    path, address = create_escrow(buyer, seller, milestones=[{"amount": 3}, {"amount": 7}])
    send_deposits(ledger, chain, address, 5_000_000)
    escrow = get_response_data(seller.post(f"{path}/accept", json={}))
    assert [item["status"] for item in escrow["milestones"]] == ["FUNDED", "CREATED"]
    get_response_data(buyer.post(f"{path}/milestones/2/cancel", json={}))
    assert get_balance(buyer) == "2.000000"
    get_response_data(seller.post(f"{path}/cancel", json={}))
    assert (get_balance(buyer), ledger.service.balance(escrow["walletId"])) == (
        "5.000000",
        "0.000000",
    )


@pytest.mark.requires("escrow")
def test_buyer_wallet_funds_only_remainder_after_deposits(ledger, chain):
    buyer, seller = ledger.new_user(**{USDC: "8"}), ledger.new_user()
    path, address = create_escrow(buyer, seller)
    get_response_data(seller.post(f"{path}/accept", json={}))
    send_deposits(ledger, chain, address, 4_000_000)
    escrow = get_response_data(buyer.post(f"{path}/fund", json={}))
    assert (get_balance(buyer), ledger.service.balance(escrow["walletId"])) == (
        "2.000000",
        "10.000000",
    )


def test_a_sanctioned_senders_deposit_waits_for_two_administrators(ledger, chain, tmp_path):
    user = ledger.new_user()
    sanction_address(ledger, chain.outsider, tmp_path)
    try:
        send_deposits(ledger, chain, get_deposit_address(user), 1_000_000)
    finally:
        sanction_address(ledger, chain.new_address(), tmp_path)
    (deposit,) = user.all("/deposits")
    assert (deposit["status"], deposit.get("quarantineReason")) == ("QUARANTINED", None)
    assert get_balance(user) is None
    (quarantined,) = ledger.service.all("/deposits", userId=user.user["id"], status="QUARANTINED")
    assert quarantined["quarantineReason"] == "SANCTIONED_SENDER"
    path, body = f"/admin/deposits/{deposit['id']}/release", {"reason": "Licensed"}
    get_response_data(ledger.super_admin().approve(ledger.admin().post(path, json=body)))
    assert (list_deposit_statuses(user), get_balance(user)) == (["CREDITED"], "1.000000")
    assert get_response_error(ledger.service.post(path, json=body)) == (409, "INVALID_STATE")
    recovery_path = f"/admin/deposits/{deposit['id']}/recover"
    assert get_response_data(ledger.service.post(recovery_path, json=body))["recoverable"] is False


def test_a_deep_reorganisation_halts_the_chain_until_it_is_resumed(ledger, chain):
    user = ledger.new_user()
    address = get_deposit_address(user)
    transaction = send_deposits(ledger, chain, address, 1_000_000)
    block = user.all("/deposits")[0]["block"]
    dropped = chain.reorg(evm.CONFIRMATIONS + 1)
    assert "replaced" in wait_until(lambda: get_chain_status(ledger)["halted"], 20)
    assert "HALTED" in ledger.cli("status", status=1).stdout
    assert "is halted" in ledger.log_path.read_text()
    assert get_response_error(user.get("/deposit-addresses"))[0] == 503
    assert transaction in ledger.cli("chains", "resume", "ethereum", "--from", block).stdout
    chain.remine(dropped)
    finalise_and_wait(ledger, chain)
    assert get_balance(user) == "1.000000"
    ledger.cli("audit", "verify")
