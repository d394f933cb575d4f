"""Clients that send a mixed workload to either server, and record its expected effects."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from decimal import Decimal
from random import Random
from threading import Event

from tests.faults.books import TIMEOUT_S, InvariantViolation, to_cents
from tests.faults.rig import TOKEN
from tests.support.catalogs import HAS_ESCROW
from tests.support.harness import build_entries, get_response_data, make_unique_name, wait_until

CLIENT_COUNT = 3
PAUSE_S = 0.1
FEE = 200  # The demo ledger's transfer fee. All amounts are in cents.


def format_cents(amount):
    return str(Decimal(amount).scaleb(-2))


def build_journal_body(legs):
    return {
        "entries": build_entries(
            *((wallet, format_cents(amount)) for wallet, amount in legs.items())
        )
    }


class Client:
    """Each scenario sends a few commands, and records their effects once acknowledged."""

    def __init__(self, expected_state, seed, servers=None):
        self.expected_state, self.wallets = expected_state, expected_state.wallets
        self._random, self._servers = Random(seed), servers
        self._period, self._attestation = f"{next(expected_state.years)}-01", None

    def shuffle_scenarios(self):
        """Return every scenario method, in random order."""
        scenarios = [
            self.post_transfer,
            self.post_user_transfer,
            self.post_journal,
            self.post_batch,
            self.overspend,
        ]
        scenarios += [
            self.run_hold,
            self.reverse_journal,
            self.run_exchange,
            self.submit_payroll,
        ]
        scenarios += [
            self.refund_transfer,
            self.import_file,
            self.run_attestation,
            self.run_withdrawal,
        ]
        if HAS_ESCROW:
            scenarios += [self.run_escrow, self.run_dispute]
        self._random.shuffle(scenarios)
        return scenarios

    def fetch_data(self, path):
        return get_response_data(
            self.expected_state.service.request_with_retry(self._choose_servers(), "GET", path)
        )

    def fetch_balance(self, name):
        return to_cents(
            self.fetch_data(f"/accounts/wallets/{self.wallets[name]}/balance")["balance"]
        )

    def post_command(self, path, body=None, caller=None, allowed_error=None):
        """POST `body` and return the response data, or None if it fails with `allowed_error`."""
        caller, key = caller or self.expected_state.service, make_unique_name()
        response = caller.request_with_retry(self._choose_servers(), "POST", path, body, key)
        if response.is_success:
            self.expected_state.acknowledged.append(
                (caller, path, body, key, get_response_data(response))
            )
            return get_response_data(response)
        if response.json()["error"]["code"] != allowed_error:
            raise InvariantViolation(f"wrongly refused: {path} answered {response.text}")
        self.expected_state.rejected_count += 1
        return None

    def _choose_servers(self):
        return self._servers or self._random.sample([0, 1], 2)

    def _build_entries(self, **legs):
        return build_journal_body({self.wallets[name]: amount for name, amount in legs.items()})

    def post_transfer(self, sender="rich", receiver="shop", **options):
        amount = self.expected_state.next_amount()
        body = {"amount": format_cents(amount), "currency": "USD"}
        body |= {"senderWalletId": self.wallets[sender], "receiverWalletId": self.wallets[receiver]}
        if posted := self.post_command("/transactions/transfer", body, **options):
            self.expected_state.expect_transaction(
                "TRANSFER", **{sender: -amount - FEE, receiver: amount}
            )
        return posted, amount

    def post_user_transfer(self):
        self.post_transfer("buyer", "seller", caller=self.expected_state.buyer)

    def overspend(self):
        """Compete with other clients for a wallet that can fund about half of the transfers."""
        self.post_journal("scarce")
        for _ in range(2):
            self.post_transfer("scarce", allowed_error="INSUFFICIENT_FUNDS")

    def post_journal(self, receiver="shop"):
        legs = {"bank": -(amount := self.expected_state.next_amount()), receiver: amount}
        posted = self.post_command("/ledger/transactions", self._build_entries(**legs))
        self.expected_state.expect_transaction("JOURNAL", **legs)
        return posted["id"], amount

    def reverse_journal(self):
        original, amount = self.post_journal("rich")
        self.post_command(f"/admin/transactions/{original}/reverse", {"reason": "A mistake"})
        self.expected_state.expect_transaction("REFUND", bank=amount, rich=-amount)

    def refund_transfer(self):
        """Refund a part small enough to be refunded twice, then the remainder with the fee."""
        payment, amount = self.post_transfer()
        path, part = f"/admin/transactions/{payment['id']}/reverse", amount // 3
        self.post_command(path, {"reason": "A scratch", "amount": format_cents(part)})
        self.expected_state.expect_transaction("REFUND", rich=part, shop=-part)
        self.post_command(path, {"reason": "Sent back", "refundFee": True})
        self.expected_state.expect_transaction(
            "REFUND", rich=amount - part + FEE, shop=part - amount
        )

    def import_file(self):
        """Import three rows, the last two identical. A retry may report them as imported."""
        amounts, reference = (
            [self.expected_state.next_amount(), *[self.expected_state.next_amount()] * 2],
            make_unique_name(),
        )
        wallet_columns = f"{self.wallets['rich']},{self.wallets['imported']}"
        rows = [f"{wallet_columns},{format_cents(amount)},{reference}" for amount in amounts]
        self.post_command("/ledger/imports", "\n".join(["from,to,amount,reference", *rows]))
        for amount in amounts:
            self.expected_state.expect_transaction("TRANSFER", rich=-amount, imported=amount)

    def post_batch(self):
        """Post a batch. Half of them have an unfunded item, which fails an atomic batch."""
        amounts = [self.expected_state.next_amount() for _ in range(4)]
        atomic, has_unfunded_item = (self._random.random() < 0.5 for _ in range(2))
        legs = [{"rich": -n, "shop": n} for n in amounts + [10**14] * has_unfunded_item]
        items = [
            self._build_entries(**item_legs) | {"idempotencyKey": make_unique_name()}
            for item_legs in legs
        ]
        results = self.post_command(
            "/ledger/transactions/batch",
            {"atomic": atomic, "transactions": items},
            allowed_error="INSUFFICIENT_FUNDS" if atomic and has_unfunded_item else None,
        )
        for item_legs, result in zip(legs, results or (), strict=False):
            if result["success"]:
                self.expected_state.expect_transaction("JOURNAL", **item_legs)

    def run_hold(self):
        amount = self.expected_state.next_amount()
        body = {"walletId": self.wallets["rich"], "amount": format_cents(amount)}
        self.expected_state.expect_events(hold := self.post_command("/ledger/holds", body)["id"])
        if self._random.random() < 0.3:
            self.post_command(f"/ledger/holds/{hold}/void")
        else:
            self.post_command(
                f"/ledger/holds/{hold}/capture", {"receiverWalletId": self.wallets["shop"]}
            )
            self.expected_state.expect_transaction("CAPTURE", rich=-amount, shop=amount)
        self.expected_state.expect_events(hold)

    def run_exchange(self):
        expected_state, amount = self.expected_state, self.expected_state.next_amount()
        terms = {"fromCurrency": "USD", "toCurrency": "EUR", "sourceAmount": format_cents(amount)}
        quote = self.post_command("/fx/quote", terms, expected_state.buyer)
        expected_state.expect_events(quote["id"])
        body = {"quoteId": quote["id"], "receiverWalletId": self.wallets["euros"]}
        self.post_command("/fx/transfer", body, expected_state.buyer)
        expected_state.expect_events(quote["id"])
        expected_state.expect_transaction(
            "FX", buyer=-amount, euros=to_cents(quote["targetAmount"])
        )

    def run_escrow(self):
        escrow, amount = self._create_funded_escrow()
        for step in ("start", "deliver"):
            self._act_on_escrow(escrow, step, self.expected_state.seller)
        self._act_on_escrow(escrow, "approve", self.expected_state.buyer)
        self.expected_state.expect_transaction(
            "ESCROW_RELEASE", seller=amount - to_cents(escrow["fee"])
        )

    def run_dispute(self):
        """Dispute an escrow. The ruling splits the funds and closes the dispute's inquiry."""
        expected_state, (escrow, amount) = self.expected_state, self._create_funded_escrow()
        inquiry = self._act_on_escrow(
            escrow, "dispute", expected_state.buyer, reason="It came broken"
        )["inquiryId"]
        expected_state.expect_events(inquiry)
        award = amount // 3
        split = {"sellerAmount": format_cents(award), "buyerAmount": format_cents(amount - award)}
        self.post_command(
            f"/admin/escrows/{escrow['id']}/force-close", split | {"reason": "Badly packed"}
        )
        expected_state.expect_events(escrow["id"], inquiry)
        expected_state.expect_transaction(
            "ESCROW_RELEASE", seller=award - round(to_cents(escrow["fee"]) * award / amount)
        )
        expected_state.expect_transaction("ESCROW_REFUND", buyer=amount - award)

    def _create_funded_escrow(self):
        expected_state, amount = self.expected_state, self.expected_state.next_amount()
        terms = {"title": "A lamp", "amount": format_cents(amount), "currency": "USD"}
        escrow = self.post_command(
            "/escrows", terms | {"sellerId": expected_state.seller.user["id"]}, expected_state.buyer
        )
        expected_state.expect_events(escrow["id"])
        self._act_on_escrow(escrow, "accept", expected_state.seller)
        self._act_on_escrow(escrow, "fund", expected_state.buyer)
        expected_state.expect_transaction("ESCROW_FUNDING", buyer=-amount)
        return escrow, amount

    def _act_on_escrow(self, escrow, step, party, **body):
        response = self.post_command(f"/escrows/{escrow['id']}/{step}", body, party)
        self.expected_state.expect_events(escrow["id"])
        return response

    def run_attestation(self):
        """Attest, revoke and attest again a period that only this client uses."""
        self._create_attestation()
        self.post_command(
            f"/attestations/{self._attestation}/revoke", {}, self.expected_state.seller
        )
        self.expected_state.expect_events(self._attestation)
        self._create_attestation()

    def _create_attestation(self):
        expected_state, previous_id = self.expected_state, self._attestation
        sale = {"id": "sale", "date": f"{self._period}-02", "currency": "USD"}
        records = [sale | {"amount": format_cents(expected_state.next_amount())}]
        body = {"period": self._period, "records": records, "supersedes": previous_id}
        self._attestation = self.post_command("/attestations", body, expected_state.seller)["id"]
        expected_state.expect_events(*filter(None, [previous_id, self._attestation]))
        expected_state.attestation_ids.append(self._attestation)

    def run_withdrawal(self):
        """Request a withdrawal and cancel it before approval, so that no chain is called."""
        expected_state = self.expected_state
        body = {
            "currency": TOKEN,
            "amount": format_cents(expected_state.next_amount()),
            "address": "0x" + "11" * 20,
        }
        withdrawal = self.post_command("/withdrawals", body, expected_state.buyer)["id"]
        expected_state.expect_events(withdrawal, f"hold of {withdrawal}")
        self.post_command(f"/withdrawals/{withdrawal}/cancel", None, expected_state.buyer)
        expected_state.expect_events(withdrawal, f"hold of {withdrawal}")

    def submit_payroll(self):
        expected_state = self.expected_state
        pay = {"buyer": expected_state.next_amount(), "seller": expected_state.next_amount()}
        items = [
            {
                "employeeEmail": getattr(expected_state, name).user["email"],
                "amount": format_cents(amount),
            }
            for name, amount in pay.items()
        ]
        body = {"employerWalletId": self.wallets["employer"], "currency": "USD", "items": items}
        body["onDuplicate"] = "pay"
        expected_state.payroll_ids.append(
            job := self.post_command("/payroll/disburse", body, expected_state.employer)["jobId"]
        )
        for name, amount in pay.items():
            expected_state.expect_transaction("PAYROLL", employer=-amount, **{name: amount})
        return job

    def await_payroll(self, job):
        wait_until(lambda: self.fetch_data(f"/payroll/jobs/{job}")["endedAt"], TIMEOUT_S)

    def check_read_after_write(self):
        """Post a journal entry, and check that the next balance read includes it."""
        self.post_journal("probe")
        if (actual := self.fetch_balance("probe")) != (
            expected := self.expected_state.balances["probe"]
        ):
            raise InvariantViolation(
                f"lost or twice: a read shows {actual} cents, and not {expected}"
            )


@contextmanager
def run_workload(expected_state, seed, pause_s=PAUSE_S):
    """Run the clients in threads. Yield a function that re-raises any client's exception."""
    stop = Event()

    def run_client(client_index):
        client = Client(expected_state, f"{seed}/{client_index}")
        while not stop.is_set():
            for scenario in client.shuffle_scenarios():  # Finish the round, so every scenario runs.
                scenario()
                stop.wait(pause_s)

    def raise_failures():
        for task in tasks:
            if task.done():
                task.result()

    with ThreadPoolExecutor(CLIENT_COUNT) as pool:
        tasks = [pool.submit(run_client, client_index) for client_index in range(CLIENT_COUNT)]
        try:
            yield raise_failures
        finally:
            stop.set()
    raise_failures()
