"""An EVM test chain: anvil behind a proxy, with real token contracts."""

import secrets
from contextlib import contextmanager
from functools import cache
from importlib.metadata import version
from pathlib import Path

from eth_abi import encode
from eth_utils import keccak, to_checksum_address

from counterfoil.infra import durable
from tests.features.chains.proxy import run_proxy
from tests.support import anvil
from tests.support.harness import wait_until

CONFIRMATIONS = 3
STANDARD = """ -> bool:
    self.move(receiver, amount)
    return True
"""
RETURNS_NOTHING = """:
    self.move(receiver, amount)
"""
RETURNS_FALSE = """ -> bool:
    if self.balanceOf[msg.sender] < amount:
        return False
    self.move(receiver, amount)
    return True
"""
TOKENS = {
    "USDC": (6, STANDARD),
    "DAI": (18, STANDARD),
    "USDT": (6, RETURNS_NOTHING),
    "OLD": (18, RETURNS_FALSE),
}


@cache
def compile_token(transfer_source):
    """Compile the token with the `transfer_source` function. Cached on disk: it takes seconds."""
    source = Path(__file__).with_name("token.vy").read_text()
    source += f"\n@external\ndef transfer(receiver: address, amount: uint256){transfer_source}"
    name = keccak(text=version("vyper") + source).hex()
    path = anvil.ensure_binary().with_name(f"token-{name}")
    if not path.exists():
        import vyper

        durable.write_once(path, vyper.compile_code(source)["bytecode"])
    return path.read_text()


def encode_calldata(name, types, *values):
    """Return the hex ABI encoding of a call to function `name`."""
    selector = keccak(text=f"{name}({','.join(types)})")[:4]
    return "0x" + (selector + encode(types, values)).hex()


class EvmChain:
    def __init__(self, node, proxy):
        self.node, self.proxy = node, proxy
        self.outsider = to_checksum_address(node.rpc("eth_accounts")[0])
        self.tokens = {
            symbol: self._deploy_token(symbol, *definition) for symbol, definition in TOKENS.items()
        }
        self.unlisted = self._deploy_token("USDC", 6, STANDARD)
        self.config = {
            "name": "ethereum",
            "rpc": [proxy.url],
            "chain_id": anvil.CHAIN_ID,
            "confirmations": CONFIRMATIONS,
            "poll_seconds": 0.05,
            "timeout_seconds": 3,
            "tokens": [
                {"symbol": symbol, "contract": contract, "decimals": TOKENS[symbol][0]}
                for symbol, contract in self.tokens.items()
            ],
        }
        self.unproxied = self.config | {"rpc": [node.url]}
        """A faster config, for tests that inject no RPC faults."""
        self.finalise()

    def new_address(self):
        return to_checksum_address(secrets.token_bytes(20))

    def give_coin(self, address, minor):
        self._send_transaction(to=address, value=hex(minor))

    def pay(self, contract, payments, *, fail=False):
        types = ["address[]", "uint256[]", "bool"]
        data = encode_calldata("pay", types, *zip(*payments, strict=True), fail)
        receipt = self._send_transaction(
            to=contract, data=data, gas=hex(100_000 + 28_000 * len(payments))
        )
        assert int(receipt["status"], 16) != fail
        return receipt["transactionHash"]

    def pay_and_fail(self, contract, receiver, minor):
        return self.pay(contract, [(receiver, minor)], fail=True)

    def finalise(self):
        self.node.mine(CONFIRMATIONS)

    def balance(self, address, contract=None):
        """Return the balance of `address` in token `contract`, or in the native coin if None."""
        if contract is None:
            return int(self.node.rpc("eth_getBalance", address, "latest"), 16)
        call = {"to": contract, "data": encode_calldata("balanceOf", ["address"], address)}
        return int(self.node.rpc("eth_call", call, "latest"), 16)

    def expire(self):
        """Consume the next nonce of every sender for which a payment was prepared."""
        self.node.rpc("anvil_dropAllTransactions")
        self.node.mine()
        while self.proxy.senders:
            sender = self.proxy.senders.pop()
            nonce = int(self.node.rpc("eth_getTransactionCount", sender, "latest"), 16)
            self.node.rpc("anvil_setNonce", sender, hex(nonce + 1))
        self.finalise()

    def reorg(self, depth):
        """Replace the last `depth` blocks with empty ones. Return their raw transactions."""
        head = int(self.node.rpc("eth_blockNumber"), 16)
        dropped = [
            self.node.rpc("eth_getRawTransactionByHash", transaction)
            for number in range(head - depth + 1, head + 1)
            for transaction in self.node.rpc("eth_getBlockByNumber", hex(number), False)[
                "transactions"
            ]
        ]
        self.node.rpc("anvil_reorg", depth, [])
        return dropped

    def remine(self, dropped):
        for raw in dropped:
            self._wait_for_receipt(self.node.rpc("eth_sendRawTransaction", raw))

    @contextmanager
    def congested(self):
        """Suspend mining. On exit, mine all pending transactions in one block."""
        self.node.rpc("evm_setAutomine", False)
        try:
            yield
        finally:
            self.node.mine()
            self.node.rpc("evm_setAutomine", True)

    def _deploy_token(self, symbol, decimals, transfer_source):
        data = (
            compile_token(transfer_source) + encode(["string", "uint8"], [symbol, decimals]).hex()
        )
        return to_checksum_address(self._send_transaction(data=data)["contractAddress"])

    def _send_transaction(self, **fields):
        return self._wait_for_receipt(
            self.node.rpc("eth_sendTransaction", {"from": self.outsider} | fields)
        )

    def _wait_for_receipt(self, transaction):
        return wait_until(lambda: self.node.rpc("eth_getTransactionReceipt", transaction))


@contextmanager
def running(*anvil_arguments):
    with anvil.running(*anvil_arguments) as node, run_proxy(node.url) as proxy:
        yield EvmChain(node, proxy)
