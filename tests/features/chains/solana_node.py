"""Fake Solana JSON-RPC node over the real runtime and token programs. One transaction per block."""

import json
import threading
from base64 import b64decode, b64encode
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from base58 import b58encode
from solders.address_lookup_table_account import AddressLookupTable
from solders.hash import Hash
from solders.litesvm import LiteSVM
from solders.pubkey import Pubkey
from solders.token.state import Mint, TokenAccount
from solders.transaction import VersionedTransaction
from solders.transaction_metadata import FailedTransactionMetadata

TOKEN = Pubkey.from_string("TokenkegQfeZyiNwAJbNbGKPFXCWuBvf9Ss623VQ5DA")
BLOCKHASH_LIFETIME = 150


class RpcError(Exception):
    """A JSON-RPC error. `args` is (code, message)."""


def parse_token_account(account):
    if account and account.owner == TOKEN and len(account.data) == 165:
        return TokenAccount.from_bytes(account.data)
    return None


def encode_account(account):
    return account and {
        "lamports": account.lamports,
        "owner": str(account.owner),
        "data": [b64encode(account.data).decode(), "base64"],
        "executable": account.executable,
        "rentEpoch": account.rent_epoch,
        "space": len(account.data),
    }


def encode_instruction(instruction):
    return {
        "programIdIndex": instruction.program_id_index,
        "accounts": list(instruction.accounts),
        "data": b58encode(instruction.data).decode(),
    }


class Node:
    def __init__(self):
        # LiteSVM tracks only one blockhash, so `execute` checks blockhash expiry.
        self.svm = LiteSVM().with_blockhash_check(False)
        self.lock = threading.RLock()
        self.blocks, self.entries, self.heights = {}, {}, {}
        self.accounts = {"confirmed": {}, "finalized": {}}
        self.lost = set()  # Slots that this node has no record of.
        self.unindexed = set()  # Signatures that a lookup misses, as on a pruned backend.
        self.has_account_index = True  # As at a provider. Agave 5.0 itself has none.
        self.calls = Counter()
        self.slot = self.final = 0
        self.mine()
        self.genesis = self.blocks[0]["blockhash"]

    def mine(self, *entries):
        parent = self.blocks.get(self.slot)
        height, parent_slot = len(self.blocks), self.slot
        self.slot = height + height // 3  # Every fourth slot is skipped.
        blockhash = str(Hash.new_unique())
        self.heights[blockhash] = height
        self.blocks[self.slot] = {
            "blockHeight": height,
            "blockTime": None,
            "blockhash": blockhash,
            "parentSlot": parent_slot,
            "previousBlockhash": parent["blockhash"] if parent else str(Hash.default()),
            "transactions": list(entries),
        }

    def finalise(self):
        with self.lock:
            self.final = self.slot
            self.accounts["finalized"] = dict(self.accounts["confirmed"])

    def record_accounts(self, *keys):
        self.accounts["confirmed"] |= {str(key): self.svm.get_account(key) for key in keys}

    def execute(self, transaction):
        """Execute `transaction` and return its `meta`, or None if a leader would drop it."""
        with self.lock:
            message, signature = transaction.message, str(transaction.signatures[0])
            blockhash_height = self.heights.get(str(message.recent_blockhash))
            if (
                signature in self.entries
                or blockhash_height is None
                or len(self.blocks) - 1 > blockhash_height + BLOCKHASH_LIFETIME
            ):
                return None
            loaded = {"writable": [], "readonly": []}
            for lookup in getattr(message, "address_table_lookups", ()):
                table = AddressLookupTable.deserialize(
                    self.svm.get_account(lookup.account_key).data
                )
                for access, keys in loaded.items():
                    keys += [
                        table.addresses[index] for index in getattr(lookup, f"{access}_indexes")
                    ]
            keys = [*message.account_keys, *loaded["writable"], *loaded["readonly"]]
            before = self._read_balances("pre", keys)
            result = self.svm.send_transaction(transaction)
            after = self._read_balances("post", keys)
            failed = isinstance(result, FailedTransactionMetadata)
            if failed and before == self._read_balances("pre", keys):
                return None  # It could not pay its fee.
            execution = result.meta() if failed else result
            meta = (
                before
                | after
                | {
                    "err": {"InstructionError": [0, str(result.err())]} if failed else None,
                    "fee": execution.fee(),
                    "innerInstructions": [
                        {
                            "index": index,
                            "instructions": [
                                encode_instruction(s.instruction()) for s in instructions
                            ],
                        }
                        for index, instructions in enumerate(execution.inner_instructions())
                        if instructions
                    ],
                    "loadedAddresses": {
                        access: list(map(str, addresses)) for access, addresses in loaded.items()
                    },
                    "logMessages": execution.logs(),
                }
            )
            version = transaction.version()
            entry = {
                "meta": meta,
                "version": version if isinstance(version, int) else "legacy",
                "transaction": {
                    "signatures": list(map(str, transaction.signatures)),
                    "message": {
                        "accountKeys": list(map(str, message.account_keys)),
                        "recentBlockhash": str(message.recent_blockhash),
                        "instructions": list(map(encode_instruction, message.instructions)),
                    },
                },
            }
            self.mine(entry)
            self.entries[signature] = entry | {"slot": self.slot}
            self.record_accounts(*keys)
            return meta

    def _read_balances(self, side, keys):
        accounts = list(map(self.svm.get_account, keys))
        tokens = [
            {
                "accountIndex": index,
                "mint": str(token_state.mint),
                "owner": str(token_state.owner),
                "programId": str(TOKEN),
                "uiTokenAmount": {
                    "amount": str(token_state.amount),
                    "decimals": Mint.from_bytes(
                        self.svm.get_account(token_state.mint).data
                    ).decimals,
                },
            }
            for index, token_state in enumerate(map(parse_token_account, accounts))
            if token_state
        ]
        lamports = [account.lamports if account else 0 for account in accounts]
        return {f"{side}Balances": lamports, f"{side}TokenBalances": tokens}

    def _get_head_slot(self, options):
        return self.final if options.get("commitment", "finalized") == "finalized" else self.slot

    def _get_accounts(self, options):
        return self.accounts[options.get("commitment", "finalized")]

    def _wrap_with_context(self, options, value):
        return {"context": {"slot": self._get_head_slot(options)}, "value": value}

    def _list_slots(self, first, options):
        return [
            s
            for s in self.blocks
            if first <= s <= self._get_head_slot(options) and s not in self.lost
        ]

    def _check_versions(self, entries, options):
        newest = options.get("maxSupportedTransactionVersion", -1)
        if any(entry["version"] != "legacy" and entry["version"] > newest for entry in entries):
            raise RpcError(-32015, "the client does not support this transaction version")

    def _find_entry(self, signature):
        entry = self.entries.get(signature)
        is_available = entry and entry["slot"] not in self.lost and signature not in self.unindexed
        return entry if is_available else None

    def build_response(self, method, params):
        self.calls[method] += 1
        options = params[-1] if params and isinstance(params[-1], dict) else {}
        head = self._get_head_slot(options)
        match method, *params:
            case ["getGenesisHash"]:
                return self.genesis
            case "getSlot", *_:
                return head
            case "getEpochInfo", *_:
                return {"absoluteSlot": head, "blockHeight": self.blocks[head]["blockHeight"]}
            case "getLatestBlockhash", *_:
                block = self.blocks[head]
                bound = block["blockHeight"] + BLOCKHASH_LIFETIME
                value = {"blockhash": block["blockhash"], "lastValidBlockHeight": bound}
                return self._wrap_with_context(options, value)
            case "getMinimumBalanceForRentExemption", size, *_:
                return self.svm.minimum_balance_for_rent_exemption(size)
            case "getBlocks", first, last, *_:
                return [slot for slot in self._list_slots(first, options) if slot <= last]
            case "getBlocksWithLimit", first, limit, *_:
                return self._list_slots(first, options)[:limit]
            case "getBlock", slot, *_:
                if slot > head:
                    raise RpcError(-32004, f"no block is available for slot {slot}")
                if slot not in self.blocks or slot in self.lost:
                    raise RpcError(-32007, f"slot {slot} was skipped, or is missing")
                block = dict(self.blocks[slot])
                details = options.get("transactionDetails", "full")
                if details == "signatures":
                    entries = block["transactions"]
                    block["signatures"] = [row["transaction"]["signatures"][0] for row in entries]
                if details != "full":
                    del block["transactions"]
                self._check_versions(block.get("transactions", ()), options)
                return block
            case "getTransaction", signature, *_:
                entry = self._find_entry(signature)
                self._check_versions([entry] if entry else [], options)
                return entry if entry and entry["slot"] <= head else None
            case "getSignatureStatuses", signatures, *_:
                oldest = 0 if options.get("searchTransactionHistory") else self.final - 300
                statuses = [
                    self._build_status(self._find_entry(signature), oldest)
                    for signature in signatures
                ]
                return {"context": {"slot": self.slot}, "value": statuses}
            case "getAccountInfo", address, *_:
                return self._wrap_with_context(
                    options, encode_account(self._get_accounts(options).get(address))
                )
            case "getBalance", address, *_:
                account = self._get_accounts(options).get(address)
                return self._wrap_with_context(options, account.lamports if account else 0)
            case "getTokenAccountsByOwner", owner, {"mint": mint}, *_ if self.has_account_index:
                rows = [
                    {"pubkey": key, "account": encode_account(account)}
                    for key, account in self._get_accounts(options).items()
                    if (token_state := parse_token_account(account))
                    and (str(token_state.owner), str(token_state.mint)) == (owner, mint)
                ]
                return self._wrap_with_context(options, rows)
            case "sendTransaction", raw, {"encoding": "base64", "skipPreflight": True}:
                if len(b64decode(raw)) > 1232:
                    raise RpcError(-32602, "the transaction is too large")
                transaction = VersionedTransaction.from_bytes(b64decode(raw))
                self.execute(transaction)
                return str(transaction.signatures[0])
        raise RpcError(-32601, "Method not found")

    def _build_status(self, entry, oldest):
        if entry is None or entry["slot"] < oldest:
            return None
        final = entry["slot"] <= self.final
        return {
            "slot": entry["slot"],
            "err": entry["meta"]["err"],
            "confirmations": None if final else self.slot - entry["slot"],
            "confirmationStatus": "finalized" if final else "confirmed",
        }

    def create_server(self):
        node = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                try:
                    with node.lock:
                        reply = {
                            "result": node.build_response(
                                request["method"], request.get("params", [])
                            )
                        }
                except RpcError as error:
                    reply = {"error": dict(zip(("code", "message"), error.args, strict=True))}
                body = json.dumps({"jsonrpc": "2.0", "id": request["id"]} | reply).encode()
                self.send_response(200)
                self.send_header("Content-Type", "application/json")
                self.send_header("Content-Length", str(len(body)))
                self.end_headers()
                self.wfile.write(body)

            def log_message(self, *_):
                pass

        class Server(ThreadingHTTPServer):
            request_queue_size = 64

        return Server(("127.0.0.1", 0), Handler)
