"""The local services that a ledger under test talks to: a chain, SMTP and a webhook endpoint."""

from contextlib import contextmanager
from dataclasses import dataclass

from aiosmtpd.controller import Controller
from eth_account import Account

from tests.features.chains import evm
from tests.features.chains.settings import format_chains_toml
from tests.support.anvil import CHAIN_ID
from tests.support.harness import find_free_port, parse_mail, wait_until
from tests.support.receiver import Receiver

TOKEN_CURRENCY = "USDC.ETHEREUM"
_TOKEN_UNIT_MINOR = 10**6


class SmtpHandler:
    """Records every message, and answers those to `deferred_address` with a temporary failure."""

    def __init__(self):
        self.messages = []
        self.deferred_address = None

    async def handle_DATA(self, server, session, envelope):  # noqa: N802 (aiosmtpd's hook name)
        self.messages.append(parse_mail(envelope.content))
        # The ledger retries after 421 within seconds, but after 450 only in a minute.
        return "421 Try again later" if self.deferred_address in envelope.rcpt_tos else "250 OK"

    def find_messages(self, address, subject_part):
        return [
            message
            for message in self.messages
            if message["To"] == address and subject_part in message["Subject"]
        ]


@dataclass
class ExternalServices:
    chain: evm.EvmChain
    smtp: SmtpHandler
    webhook_receiver: Receiver
    settings: dict[str, str]
    """The environment variables that connect a ledger to these services."""

    def send_tokens(self, address, amount, sender=None):
        """`sender` is one of the node's unlocked accounts, by default the token's deployer."""
        contract, amount_minor = self.chain.tokens["USDC"], amount * _TOKEN_UNIT_MINOR
        self.chain.pay(contract, [(sender or address, amount_minor)])
        if sender:
            calldata = evm.encode_calldata(
                "transfer", ["address", "uint256"], address, amount_minor
            )
            transaction = {"from": sender, "to": contract, "data": calldata, "gas": hex(100_000)}
            self.chain.node.rpc("eth_sendTransaction", transaction)

    def fetch_token_balance(self, address):
        return self.chain.balance(address, self.chain.tokens["USDC"]) / _TOKEN_UNIT_MINOR

    def mine_until(self, predicate):
        return wait_until(lambda: self.chain.finalise() or predicate())

    @contextmanager
    def isolate_effects(self):
        """Clear the recorded messages, and revert the chain on exit.

        Two copies of one ledger have the same keys, so neither may see the other's transactions.
        """
        self.smtp.messages.clear()
        self.webhook_receiver.requests.clear()
        snapshot_id = self.chain.node.rpc("evm_snapshot")
        yield
        assert self.chain.node.rpc("evm_revert", snapshot_id)


@contextmanager
def run_external_services():
    smtp = SmtpHandler()
    controller = Controller(smtp, "127.0.0.1", find_free_port(), server_hostname="localhost")
    with evm.running() as chain, Receiver() as webhook_receiver:
        token = {"symbol": "USDC", "contract": chain.tokens["USDC"], "decimals": 6}
        token |= {"min_sweep": "10", "approval_threshold": "20", "daily_limit": "50"}
        settings = {
            "COUNTERFOIL_CHAINS": format_chains_toml(
                chain.unproxied | {"tokens": [token], "poll_seconds": 0.2}
            ),
            "COUNTERFOIL_ANCHOR_EVM_URL": chain.node.url,
            "COUNTERFOIL_ANCHOR_EVM_KEY": _create_funded_key(chain),
            "COUNTERFOIL_ANCHOR_EVM_CHAIN_ID": str(CHAIN_ID),
            "COUNTERFOIL_ANCHOR_EVM_CONFIRMATIONS": "1",
            "COUNTERFOIL_ANCHOR_CHECKPOINT_MINUTES": "60",
            "COUNTERFOIL_SMTP_URL": f"smtp+plain://127.0.0.1:{controller.port}",
            "COUNTERFOIL_MAIL_FROM": "Ledger <ledger@example.com>",
            "COUNTERFOIL_WEBHOOK_NETWORKS": "127.0.0.1",
        }
        controller.start()
        try:
            yield ExternalServices(chain, smtp, webhook_receiver.listen(), settings)
        finally:
            controller.stop()


def _create_funded_key(chain):
    account = Account.create()
    chain.give_coin(account.address, 10**18)
    return account.key.hex()
