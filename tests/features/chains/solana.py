"""A Solana chain for tests."""

import struct
import threading
from contextlib import contextmanager

from solders import system_program
from solders.hash import Hash
from solders.instruction import AccountMeta, Instruction
from solders.keypair import Keypair
from solders.message import MessageV0
from solders.pubkey import Pubkey
from solders.token.associated import get_associated_token_address
from solders.transaction import VersionedTransaction

from counterfoil.features.chains.infra.solana.payments import build_create_account_instruction
from tests.features.chains.solana_node import BLOCKHASH_LIFETIME, TOKEN, Node, parse_token_account

SUPPLY = 10**18
parse_pubkey = Pubkey.from_string


def build_token_instruction(data, *accounts, signer=None):
    metas = [AccountMeta(account, False, True) for account in accounts]
    return Instruction(TOKEN, data, metas + ([AccountMeta(signer, True, False)] if signer else []))


def get_associated_account(owner, contract):
    return get_associated_token_address(parse_pubkey(owner), parse_pubkey(contract))


class SolanaChain:
    def __init__(self, node, url):
        self.node = node
        self._keys = Keypair()
        self.payer = self._keys.pubkey()
        self.outsider = str(self.payer)
        node.svm.airdrop(self.payer, 10**14)
        self.tokens = {"USDC": self._create_mint()}
        self.unlisted = self._create_mint()
        self.finalise()
        self.config = {
            "name": "solana",
            "rpc": [url],
            "chain_id": node.genesis,
            "poll_seconds": 0.05,
            "tokens": [{"symbol": "USDC", "contract": self.tokens["USDC"], "decimals": 6}],
        }

    def send(self, *instructions, signers=(), tables=(), fails=False):
        with self.node.lock:
            recent_blockhash = Hash.from_string(self.node.blocks[self.node.slot]["blockhash"])
            message = MessageV0.try_compile(self.payer, instructions, tables, recent_blockhash)
            transaction = VersionedTransaction(message, [self._keys, *signers])
            meta = self.node.execute(transaction)
        assert meta
        assert bool(meta["err"]) == fails, meta
        return str(transaction.signatures[0])

    def _build_create_account(self, keys, size):
        rent = self.node.svm.minimum_balance_for_rent_exemption(size)
        params = {"from_pubkey": self.payer, "to_pubkey": keys.pubkey(), "owner": TOKEN}
        return system_program.create_account(params | {"lamports": rent, "space": size})

    def _create_mint(self):
        keys = Keypair()
        mint = keys.pubkey()
        self.send(
            self._build_create_account(keys, 82),
            build_token_instruction(bytes([20, 6]) + bytes(self.payer) + b"\0", mint),
            build_create_account_instruction(self.payer, self.payer, mint),
            self.build_mint_to(str(mint), get_associated_account(self.outsider, str(mint)), SUPPLY),
            signers=[keys],
        )
        return str(mint)

    def build_mint_to(self, contract, account, minor):
        return build_token_instruction(
            struct.pack("<BQ", 7, minor), parse_pubkey(contract), account, signer=self.payer
        )

    def build_transfer(self, contract, account, minor):
        source = get_associated_account(self.outsider, contract)
        return build_token_instruction(
            struct.pack("<BQ", 3, minor), source, account, signer=self.payer
        )

    def build_payment(self, contract, receiver, minor):
        return [
            build_create_account_instruction(
                self.payer, parse_pubkey(receiver), parse_pubkey(contract)
            ),
            self.build_transfer(contract, get_associated_account(receiver, contract), minor),
        ]

    def create_auxiliary_account(self, owner, contract):
        """Create a token account of `owner` that is not its associated token account."""
        keys = Keypair()
        initialize = build_token_instruction(
            bytes([18]) + bytes(parse_pubkey(owner)), keys.pubkey(), parse_pubkey(contract)
        )
        self.send(self._build_create_account(keys, 165), initialize, signers=[keys])
        return keys.pubkey()

    def new_address(self):
        return str(Keypair().pubkey())

    def give_coin(self, address, minor):
        params = {"from_pubkey": self.payer, "to_pubkey": parse_pubkey(address), "lamports": minor}
        self.send(system_program.transfer(params))

    def pay(self, contract, payments):
        return self.send(
            *(
                instruction
                for payment in payments
                for instruction in self.build_payment(contract, *payment)
            )
        )

    def pay_and_fail(self, contract, receiver, minor):
        overdraft = self.build_transfer(
            contract, get_associated_account(receiver, contract), 2 * SUPPLY
        )
        return self.send(*self.build_payment(contract, receiver, minor), overdraft, fails=True)

    def finalise(self):
        self.node.finalise()

    def balance(self, address, contract=None):
        with self.node.lock:
            if contract is None:
                return self.node.svm.get_balance(parse_pubkey(address)) or 0
            accounts = filter(
                None, map(parse_token_account, self.node.accounts["confirmed"].values())
            )
            owner_and_mint = parse_pubkey(address), parse_pubkey(contract)
            return sum(
                account.amount
                for account in accounts
                if (account.owner, account.mint) == owner_and_mint
            )

    def mine(self, blocks):
        with self.node.lock:
            for _ in range(blocks):
                self.node.mine()

    def expire(self):
        self.mine(BLOCKHASH_LIFETIME + 1)
        self.finalise()


@contextmanager
def running():
    node = Node()
    with node.create_server() as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield SolanaChain(node, f"http://127.0.0.1:{server.server_port}")
        finally:
            server.shutdown()
