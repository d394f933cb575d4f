"""Fill a ledger with every type of aggregate, each in proportion to the number of users.

The caller `user` is a company that is party to a tenth of the transfers and escrows. All goes
through the server but users, their wallets and deposits, which a writer in this process adds.
"""

import json
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from random import Random
from typing import Any
from uuid import uuid4

import bcrypt
import msgspec

from benchmarks import listener, pages
from benchmarks.ledger import Ledger, make_credit, make_debit
from benchmarks.measurement import AMOUNT, FEE, FUNDS, InvalidRunError
from benchmarks.survey import papers
from benchmarks.survey.site import CHAIN, TOKEN, Request, Site, make_bearer_header
from counterfoil.bootstrap import BUILT_IN_FEATURES
from counterfoil.commands.accounting.wallets import OpenLedgerWallet
from counterfoil.commands.principals.users import AddCustomer, CreateUser
from counterfoil.domain.user import Profile, Role, User
from counterfoil.domain.wallet import Wallet
from counterfoil.features.chains.domain import IncomingTransfer
from counterfoil.features.custody.commands.deposits import CreditDeposit
from counterfoil.features.custody.domain.deposit import QuarantineReason

HAS_ESCROW = "escrow" in BUILT_IN_FEATURES
TRANSFERS_PER_USER = 10
TRANSFER = {"receiverEmail": "{payee_email}", "amount": AMOUNT, "currency": "USD"}
QUOTE = {"fromCurrency": "USD", "toCurrency": "EUR", "sourceAmount": 10}
OFFER = {"title": "Goods", "amount": 10, "currency": "USD"}
WITHDRAWAL = {"currency": TOKEN.code, "amount": 1, "address": "0x" + "22" * 20}
WEBHOOK = {"url": "{hook_url}", "topics": ["wallet.freeze_set"]}
TEMPLATE = {
    "movements": [
        {"currency": "USD", "amount": 1, "from": [{"wallet": "a"}], "to": [{"wallet": "b"}]}
    ]
}
_MOVEMENT = {
    "currency": "USD",
    "amount": AMOUNT,
    "from": [{"wallet": "{bank_id}"}],
    "to": [{"wallet": "{wallet_id}"}],
}
SCHEDULE = {"cron": "0 0 29 2 *", "transaction": {"movements": [_MOVEMENT]}}
MONITOR = {"wallet": "{wallet_id}", "field": "available", "threshold": "0"}
_STEPS = "accept", "fund", "start", "deliver", "approve"
_CLIENT_COUNT = 16
_BATCH_SIZE = 1_000
_PAYROLL_TIMEOUT_S = 120


def fill_site(site: Site, user_count: int) -> None:
    filler = _Filler(site, user_count)
    for step in (
        filler.create_callers,
        filler.set_policies,
        filler.open_wallets,
        filler.post_transfers,
        filler.place_holds,
        filler.create_schedules_and_monitors,
        *([filler.create_escrows] if HAS_ESCROW else []),
        filler.run_payrolls,
        filler.create_attestations,
        filler.create_custody_records,
        filler.create_admin_records,
        filler.create_webhooks,
        filler.create_compliance_records,
        filler.write_input_files,
    ):
        step()


def build_payroll_body(emails: Iterable[str]) -> dict[str, object]:
    items = [{"employeeEmail": email, "amount": AMOUNT} for email in emails]
    return {
        "employerWalletId": "{wallet_id}",
        "currency": "USD",
        "items": items,
        "onDuplicate": "pay",
    }


def build_deposit_command(
    number: int, owner: str, quarantine_reason: QuarantineReason | None = None
) -> CreditDeposit:
    """Build the command that the listener would execute, since no route credits a deposit."""
    address = f"0x1{number:039}"
    transfer = IncomingTransfer(
        f"0x{number:064}", 0, 1, listener.CONTRACT, address, address, str(10**9)
    )
    return CreditDeposit(CHAIN, TOKEN, transfer, owner, quarantine_reason)


def request_limit_increase(site: Site) -> str:
    """Request a higher overdraft limit, and return the id of the approval pending for `root`."""
    body = {"name": "credit:{fresh}", "currency": "USD"}
    wallet = site.call("service", "POST /ledger/wallets", body)["id"]
    approval = site.call("admin", f"PATCH /admin/wallets/{wallet}/limit", {"overdraftLimit": "10"})
    return str(approval["approvalId"])


def _map_concurrently[T](function: Callable[[T], Any], items: Iterable[T]) -> list[Any]:
    with ThreadPoolExecutor(_CLIENT_COUNT) as pool:
        return list(pool.map(function, items))


class _Filler:
    def __init__(self, site: Site, user_count: int) -> None:
        self._site, self._call, self._names = site, site.call, site.names
        self._cli, self._user_count, self._random = site.server.cli, user_count, Random(0)
        self._person_names = papers.generate_names(user_count)
        commands = [
            AddCustomer(str(n), f"{n}@example.com", first_name=first, last_name=last)
            for n, (first, last) in enumerate(self._person_names)
        ]
        self._users = [result.state(User) for result in self._cli.execute(commands)]
        self._ledger = Ledger(site.server, self._cli.database, "USD", [], None, 0, [])

    def create_callers(self) -> None:
        """Create and log in the named callers. A few other users log in too, keyed by id."""
        site, password_hash = (
            self._site,
            bcrypt.hashpw(pages.PASSWORD.encode(), bcrypt.gensalt(4)).decode(),
        )
        roles = {"user": Role.CORPORATE, "admin": Role.ADMIN, "root": Role.SUPER_ADMIN}
        for name, role in (roles | dict.fromkeys(("payee", "spare"), Role.CUSTOMER)).items():
            (result,) = self._cli.execute(
                [CreateUser(role, Profile(f"{name}@example.com"), password_hash)]
            )
            user = result.state(User)
            self._names |= {f"{name}_id": user.id, f"{name}_email": f"{name}@example.com"}
            if name in roles:
                codes = ["", ""] if name == "user" else pages.enable_totp(site.server, user)
                login = {"email": user.profile.email, "password": pages.PASSWORD}
                session = self._call("anyone", "POST /auth/login", login | {"code": codes[0]})
                site.callers[name] = make_bearer_header(session["token"])
                with pages.open_browser_session(site.server, user, codes[1]) as browser:
                    cookies = "; ".join(map("=".join, browser.cookies.items()))
                site.callers[f"{name}'s browser"] = {"Cookie": cookies}
        logged_in_users = self._users[: len(self._sample_indexes(20))]
        for user, token in zip(logged_in_users, self._cli.log_in(logged_in_users), strict=True):
            site.callers[user.id] = make_bearer_header(token)

    def set_policies(self) -> None:
        fee = self._call("service", "PUT /admin/fees/USD", {"flat": FEE})
        self._names["fee_wallet_id"] = fee["walletId"]
        self._call("service", "PUT /ledger/templates/tip", TEMPLATE)
        self._call("service", "PUT /admin/fx/rates", {"base": "USD", "rates": {"EUR": "0.92"}})
        desk = {"source": "TABLE", "spreadBasisPoints": 10, "maxRateAgeSeconds": 86_400}
        self._call("service", "PUT /admin/fx", desk | {"limits": {"USD": FUNDS, "EUR": FUNDS}})

    def open_wallets(self) -> None:
        owners = [self._names["user_id"], self._names["payee_id"], *(u.id for u in self._users)]
        commands = [
            OpenLedgerWallet(f"users:{owner}:usd", "USD", owner_id=owner) for owner in owners
        ]
        user_wallet, payee_wallet, *other_wallets = (
            result.state(Wallet).id for result in self._cli.execute(commands)
        )
        self._ledger.wallets.extend(other_wallets)
        bank = self._open_wallet("assets:bank", type="ASSET")
        self._names |= {"bank_id": bank, "wallet_id": user_wallet, "payee_wallet_id": payee_wallet}
        self._open_wallet("spare")
        self._call("user", "POST /accounts/wallets", {"currency": "EUR"})
        funded = user_wallet, *other_wallets
        self._post_batches(
            [
                {"entries": [make_debit(bank, FUNDS), make_credit(wallet, FUNDS)]}
                for wallet in funded
            ]
        )

    def post_transfers(self) -> None:
        names = self._names

        def build_journal(n: int) -> dict[str, object]:
            payer, payee = self._random.sample(self._ledger.wallets, 2)
            entries = [
                make_debit(payer, "1.02"),
                make_credit(payee if n % 10 else names["wallet_id"], "1.00"),
                make_credit(names["fee_wallet_id"], "0.02"),
            ]
            return {"entries": entries, "reference": f"order-{n}", "description": "An order"}

        self._post_batches([build_journal(n) for n in range(TRANSFERS_PER_USER * self._user_count)])
        transactions = self._call_repeatedly(20, "user", "POST /transactions/transfer", TRANSFER)
        names["transaction_id"] = names["subject_id"] = transactions[0]["id"]
        key = names["idempotency_key"] = str(uuid4())
        self._site.send(
            Request("user", "POST /transactions/transfer", TRANSFER, idempotency_key=key)
        )
        names["quote_id"] = self._call_repeatedly(20, "user", "POST /fx/quote", QUOTE)[0]["id"]
        card = names["card_id"] = self._open_wallet("assets:card", type="ASSET")
        sale = [make_debit(card, AMOUNT), make_credit(names["payee_wallet_id"], AMOUNT)]
        sales = [f"sale-{n}" for n in self._sample_indexes(10)]
        self._post_batches([{"entries": sale, "reference": reference} for reference in sales])
        statement = papers.build_statement_csv(sales, datetime.now(UTC).date())
        (self._site.directory / "statement.csv").write_bytes(statement)

    def place_holds(self) -> None:
        def place_hold(n: int) -> Any:
            body = {"walletId": self._ledger.wallets[n], "amount": AMOUNT}
            return self._call("service", "POST /ledger/holds", body)["id"]

        self._names["hold_id"] = _map_concurrently(place_hold, self._sample_indexes(5))[0]

    def create_schedules_and_monitors(self) -> None:
        self._names["schedule_id"] = self._call("service", "POST /ledger/schedules", SCHEDULE)["id"]
        self._names["monitor_id"] = self._call("service", "POST /ledger/monitors", MONITOR)["id"]

    def create_escrows(self) -> None:
        """Leave escrows in every status. Those of the caller `user` end in a dispute."""
        self._call("service", "PUT /admin/escrow-fee", {"basisPoints": 100})

        def create_escrow(n: int) -> Any:
            buyer, seller = self._get_party_id(n), self._users[-1 - n].id
            offer = OFFER | {"onBehalfOf": buyer, "sellerId": seller}
            escrow = self._call("service", "POST /escrows", offer)
            for step in _STEPS[: n % 6] if n % 10 else (*_STEPS[:-1], "dispute"):
                body = {"onBehalfOf": buyer if step in ("fund", "approve", "dispute") else seller}
                body |= {"reason": "It arrived damaged"} if step == "dispute" else {}
                escrow = self._call("service", f"POST /escrows/{escrow['id']}/{step}", body)
            return escrow

        first_escrow = _map_concurrently(create_escrow, self._sample_indexes(5))[0]
        self._names |= {"escrow_id": first_escrow["id"], "inquiry_id": first_escrow["inquiryId"]}
        for _ in range(10):
            self._call("user", "POST /inquiries/{inquiry_id}/messages", {"text": "Any news?"})
        self._call("user", "POST /inquiries/{inquiry_id}/evidence", papers.SCAN)

    def run_payrolls(self) -> None:
        """Run several small payrolls, and one that pays every user."""
        emails = [user.profile.email or "" for user in self._users]
        self._call_repeatedly(
            100, "user", "POST /payroll/disburse", build_payroll_body(emails[:10])
        )
        self._names["job_id"] = self._call(
            "user", "POST /payroll/disburse", build_payroll_body(emails)
        )["id"]
        deadline = time.monotonic() + _PAYROLL_TIMEOUT_S
        while not self._call("user", "GET /payroll/jobs/{job_id}")["endedAt"]:
            if time.monotonic() > deadline:
                raise InvalidRunError(f"the payroll did not end within {_PAYROLL_TIMEOUT_S} s")
            time.sleep(0.1)

    def create_attestations(self) -> None:
        """Create the caller `user`'s last, with as many records as the ledger has transfers."""
        small_attestations = [(self._users[n].id, 10) for n in self._sample_indexes(50)]
        for owner, records in (
            *small_attestations,
            ("user", TRANSFERS_PER_USER * self._user_count),
        ):
            business = self._call(owner, "POST /businesses", {"name": "Shop"})["id"]
            self._site.callers[owner]["x-business-id"] = business
            line = f"POST /attestations?period={papers.PERIOD}"
            attestation = self._call(owner, line, papers.build_revenue_csv(records))
        self._names |= {"business_id": business, "attestation_id": attestation["id"]}

    def create_custody_records(self) -> None:
        """The withdrawals wait for approval, so nothing is ever sent."""
        self._cli.execute(
            [build_deposit_command(n, self._get_party_id(n)) for n in self._sample_indexes(5)]
        )
        withdrawals = self._call_repeatedly(100, "user", "POST /withdrawals", WITHDRAWAL)
        self._names["withdrawal_id"] = withdrawals[0]["id"]

    def create_admin_records(self) -> None:
        approvals = _map_concurrently(
            lambda _: request_limit_increase(self._site), self._sample_indexes(20)
        )
        self._names["approval_id"] = approvals[0]
        keys = self._call_repeatedly(100, "root", "POST /admin/keys", {"name": "app-{fresh}"})
        erased_customer = self._call("service", "POST /ledger/customers", {"externalId": "leaver"})
        self._names["erased_id"] = erased_customer["user"]["id"]
        for approval in (*keys, self._call("root", "POST /admin/users/{erased_id}/erasure")):
            self._call("admin", f"POST /admin/approvals/{approval['approvalId']}/approve")
        self._names["key_id"] = self._call("admin", "GET /admin/keys")[0]["id"]
        self._call("service", "PUT /admin/registration", {"open": True})
        registration = {"email": "stranger@example.com", "firstName": "New", "lastName": "Comer"}
        session = self._call(
            "anyone", "POST /auth/register", registration | {"password": pages.PASSWORD}
        )
        self._names["stranger_id"] = session["user"]["id"]

    def create_webhooks(self) -> None:
        _map_concurrently(
            lambda n: self._call(self._users[n].id, "POST /webhooks", WEBHOOK),
            self._sample_indexes(100),
        )
        self._names["webhook_id"] = self._call("user", "POST /webhooks", WEBHOOK)["id"]
        for status in ("FROZEN", "ACTIVE") * len(self._sample_indexes(100)):
            self._call("admin", "PATCH /admin/wallets/{wallet_id}/status", {"status": status})

    def create_compliance_records(self) -> None:
        """Add KYC documents and sanctions hits. Call this late: a hit blocks its user."""
        applicants = ["user", *(self._users[n].id for n in self._sample_indexes(20))]
        documents = _map_concurrently(
            lambda caller: self._call(caller, "POST /kyc/documents", papers.SCAN), applicants
        )
        self._names["sha256"] = documents[0]["sha256"]  # An inquiry's evidence is the same file.
        namesakes = self._person_names[-len(self._sample_indexes(100)) :]
        papers.write_sanctions(self._site.directory / "sanctions", namesakes)
        papers.write_sanctions(
            self._site.directory / "next-sanctions", [*namesakes, ("New", "Entry")]
        )
        self._cli.run("sanctions", "load", "sanctions")
        self._names["hit_id"] = self._users[-1].id

    def write_input_files(self) -> None:
        """Wait for projections, then write the files and placeholder values that probes need."""
        self._ledger.catch_up()
        receipt = self._call("user", "GET /transactions/{transaction_id}/receipt")
        bundle = self._call(
            "user", "POST /attestations/{attestation_id}/bundle", {"records": "all"}
        )
        for name, content in ("receipt.json", receipt), ("bundle.json", bundle):
            (self._site.directory / name).write_text(json.dumps(content))
        checkpoint = self._site.send(Request("anyone", "GET /audit/checkpoint")).decode()
        self._names |= {
            "sealed": checkpoint.splitlines()[1],
            "verifier_key": self._cli.run("audit", "key"),
            "today": str(datetime.now(UTC).date()),
            "password": pages.PASSWORD,
            "backup": str(self._site.directory / "backup"),
        }
        (self._site.directory / "transfers.csv").write_bytes(papers.build_transfers_csv(1_000))
        configuration = msgspec.toml.encode({"templates": {"applied": TEMPLATE}})
        (self._site.directory / "ledger.toml").write_bytes(configuration)
        self._cli.database.vacuum_and_checkpoint()

    def _get_party_id(self, n: int) -> str:
        """Return the id of user `n`, or of the caller `user` for every tenth `n`."""
        return self._users[n].id if n % 10 else self._names["user_id"]

    def _sample_indexes(self, divisor: int) -> range:
        """Return a range with one index per `divisor` users, and at least one."""
        return range(max(self._user_count // divisor, 1))

    def _call_repeatedly(self, divisor: int, caller: str, line: str, body: object) -> list[Any]:
        """Send the request concurrently, once per `divisor` users."""
        return _map_concurrently(
            lambda _: self._call(caller, line, body), self._sample_indexes(divisor)
        )

    def _open_wallet(self, name: str, **fields: str) -> str:
        wallet = {"name": name, "currency": "USD", **fields}
        return str(self._call("service", "POST /ledger/wallets", wallet)["id"])

    def _post_batches(self, transactions: list[dict[str, Any]]) -> None:
        keyed = [transaction | {"idempotencyKey": str(uuid4())} for transaction in transactions]
        for offset in range(0, len(keyed), _BATCH_SIZE):
            batch = {"transactions": keyed[offset : offset + _BATCH_SIZE]}
            self._site.server.call("POST", "/ledger/transactions/batch", batch)
