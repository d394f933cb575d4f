"""Fake Tron node at its HTTP API. It validates like a real node, but runs no contract code."""

import json
import os
from collections import Counter
from contextlib import contextmanager
from hashlib import sha256
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import RLock, Thread
from typing import NamedTuple

from tronpy.keys import Signature, keccak256, to_base58check_address, to_tvm_address
from tronpy.proto import tron_pb2

TRANSFER = keccak256(b"Transfer(address,address,uint256)").hex()
SEND, BALANCE_OF, DECIMALS = (
    keccak256(name)[:4]
    for name in (b"transfer(address,uint256)", b"balanceOf(address)", b"decimals()")
)
PRICES = {
    "getEnergyFee": 100,
    "getTransactionFee": 1000,
    "getCreateAccountFee": 100_000,
    "getCreateNewAccountFeeInSystemContract": 1_000_000,
    "getAllowUpdateAccountName": 0,
    "getAllowDynamicEnergy": 1,
    "getDynamicEnergyMaxFactor": 34_000,
}
TRUE, FALSE = f"{1:064x}", f"{0:064x}"


class Block(NamedTuple):
    id: str
    time: int
    receipts: list
    balances: dict
    """Keyed by (contract or None for TRX, holder). An account exists once it has a TRX entry."""


class BroadcastError(Exception):
    pass


@contextmanager
def running():
    with Node() as node:
        Thread(target=node.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield node
        finally:
            node.shutdown()


class Node(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.lock = RLock()
        self.tokens = {"USDC": self.new_address(), "USDT": self.new_address()}
        self.unlisted, self.outsider = self.new_address(), self.new_address()
        self.returns = {self.tokens["USDT"]: (FALSE, FALSE)}
        """Maps a token to its `transfer` return values on (success, failure). None reverts."""
        self.energy = 14_650
        """The base energy of a transfer to an existing holder, as for USDT."""
        self.energy_factor = 34_000
        self.unindexed = set()
        """Transaction ids that a lookup misses, as on a lagging or pruned backend."""
        self.first_block = 0
        """Earlier blocks are pruned, except for the genesis."""
        self.keeps_receipts = True
        self.failing_routes = set()
        self.calls, self.keys = Counter(), set()
        self.blocks, self.final, self.balances = [], 0, {}
        self.mine()
        self.finalise()
        self.config = {
            "name": "tron",
            "rpc": [self.url],
            "chain_id": self.blocks[0].id,
            "poll_seconds": 0.05,
            "tokens": [{"symbol": s, "contract": c, "decimals": 6} for s, c in self.tokens.items()],
        }

    def new_address(self):
        return to_base58check_address(os.urandom(20))

    def give_coin(self, address, minor):
        with self.lock:
            self._add_balance(None, address, minor)
            self.mine()

    def pay(self, contract, payments):
        with self.lock:
            logs = [self._transfer(contract, self.outsider, *payment) for payment in payments]
            return self._mine_external_transaction({"receipt": {"result": "SUCCESS"}, "log": logs})

    def pay_and_fail(self, contract, receiver, minor):
        """Mine a reverted transfer. Unlike a real node, keep its log: only `result` differs."""
        log = _build_transfer_log(contract, self.outsider, receiver, minor)
        return self._mine_external_transaction(
            {"result": "FAILED", "receipt": {"result": "REVERT"}, "log": [log]}
        )

    def finalise(self):
        with self.lock:
            self.mine()
            self.final = len(self.blocks) - 1

    def expire(self):
        self.mine(after_ms=63_000)
        self.finalise()

    def balance(self, address, contract=None):
        return self.balances.get((contract, address), 0)

    def mine(self, *receipts, after_ms=3000):
        with self.lock:
            number = len(self.blocks)
            time = (self.blocks[-1].time or 1_700_000_000_000) + after_ms if number else 0
            mined_receipts = [
                receipt | {"blockNumber": number, "blockTimeStamp": time} for receipt in receipts
            ]
            block_id = f"{number:016x}{os.urandom(24).hex()}"
            self.blocks.append(Block(block_id, time, mined_receipts, dict(self.balances)))

    def _mine_external_transaction(self, receipt):
        self.mine(receipt | {"id": (transaction_id := os.urandom(32).hex())})
        return transaction_id

    def _add_balance(self, contract, holder, minor):
        self.balances[contract, holder] = self.balance(holder, contract) + minor

    def _transfer(self, contract, sender, receiver, minor):
        self._add_balance(contract, sender, -minor)
        self._add_balance(contract, receiver, minor)
        return _build_transfer_log(contract, sender, receiver, minor)

    def build_response(self, path, body):
        view, route = path.strip("/").split("/")
        self.calls[route] += 1
        if route in self.failing_routes:
            return {"Error": "class java.lang.NullPointerException : null"}
        blocks = {"wallet": self.blocks, "walletsolidity": self.blocks[: self.final + 1]}[view]
        return getattr(self, f"_{route}")(blocks, **body)

    def _getblock(self, blocks, detail, id_or_num=None):
        number = len(blocks) - 1 if id_or_num is None else int(id_or_num)
        if number >= len(blocks) or 0 < number < self.first_block:
            return {}
        block = blocks[number]
        parent_id = blocks[number - 1].id if number else "0" * 64
        header = {
            "raw_data": _omit_empty(number=number, timestamp=block.time, parentHash=parent_id)
        }
        transactions = [{"txID": receipt["id"]} for receipt in block.receipts if detail]
        return _omit_empty(blockID=block.id, block_header=header, transactions=transactions)

    def _getblockbylimitnext(self, blocks, **bounds):
        numbers = range(bounds["startNum"], bounds["endNum"])
        if len(numbers) > 100:
            return {}
        rows = [self._getblock(blocks, True, number) for number in numbers]
        return {"block": list(filter(None, rows))}

    def _gettransactioninfobyblocknum(self, blocks, num):
        is_available = self.first_block <= num < len(blocks) and self.keeps_receipts
        return blocks[num].receipts if is_available else []

    def _gettransactioninfobyid(self, blocks, value):
        receipt = _find_receipt(blocks, value) if self.keeps_receipts else {}
        is_available = receipt.get("blockNumber", 0) >= self.first_block
        return receipt if is_available and value not in self.unindexed else {}

    def _getchainparameters(self, _):
        return {"chainParameter": [_omit_empty(key=k, value=v) for k, v in PRICES.items()]}

    def _getaccount(self, blocks, address):
        balance = blocks[-1].balances.get((None, to_base58check_address(address)))
        return {} if balance is None else _omit_empty(address=address, balance=balance)

    def _triggerconstantcontract(self, blocks, owner_address, contract_address, data):
        contract, data = to_base58check_address(contract_address), bytes.fromhex(data)
        if contract not in (*self.tokens.values(), self.unlisted):
            message = b"Smart contract is not exist.".hex()
            return {"result": {"code": "CONTRACT_VALIDATE_ERROR", "message": message}}
        balances = blocks[-1].balances
        if data[:4] == DECIMALS:
            returned = f"{6:064x}"
        elif data[:4] == BALANCE_OF:
            returned = f"{balances.get((contract, to_base58check_address(data[16:36])), 0):064x}"
        else:
            sender_balance = balances.get((contract, to_base58check_address(owner_address)), 0)
            returned = self._get_return_value(contract, sender_balance >= int.from_bytes(data[36:]))
        if returned is None:
            result = {"result": True, "message": b"REVERT opcode executed".hex()}
            return {"result": result, "energy_used": 500, "constant_result": [""]}
        energy, penalty = 500, 0
        if data[:4] == SEND:
            receiver = to_base58check_address(data[16:36])
            energy, penalty = self._compute_energy(balances.get((contract, receiver), 0))
        usage = _omit_empty(energy_used=energy, energy_penalty=penalty)
        return {"result": {"result": True}, "constant_result": [returned]} | usage

    def _compute_energy(self, receiver_balance):
        """Return a transfer's total energy, and the dynamic energy penalty that it includes."""
        base_energy = self.energy + (0 if receiver_balance else 15_000)
        penalty = base_energy * self.energy_factor // 10_000
        return base_energy + penalty, penalty

    def _get_return_value(self, contract, paid):
        return self.returns.get(contract, (TRUE, None))[not paid]

    def _broadcasthex(self, blocks, transaction):
        signed_transaction = tron_pb2.Transaction.FromString(bytes.fromhex(transaction))
        transaction_id = sha256(signed_transaction.raw_data.SerializeToString()).hexdigest()
        try:
            self.mine(
                self._execute(blocks, signed_transaction, transaction_id) | {"id": transaction_id}
            )
        except BroadcastError as error:
            return {"result": False, "code": str(error), "txid": transaction_id}
        return {"result": True, "code": "SUCCESS", "txid": transaction_id}

    def _execute(self, blocks, signed_transaction, transaction_id):
        raw = signed_transaction.raw_data
        (contract,) = raw.contract
        action = getattr(tron_pb2, contract.ContractType.Name(contract.type))()
        _require(contract.parameter.Unpack(action), "CONTRACT_VALIDATE_ERROR")
        (signature,) = signed_transaction.signature
        signer = Signature(signature).recover_public_key_from_msg_hash(
            bytes.fromhex(transaction_id)
        )
        _require(signer.to_address() == action.owner_address, "SIGERROR")
        _require(not _find_receipt(blocks, transaction_id), "DUP_TRANSACTION_ERROR")
        reference = (raw.ref_block_bytes + raw.ref_block_hash).hex()
        _require(any(block.id[12:32] == reference for block in blocks), "TAPOS_ERROR")
        _require(0 < raw.expiration - blocks[-1].time <= 86_400_000, "TRANSACTION_EXPIRATION_ERROR")
        sender = signer.to_base58check_address()
        _require((None, sender) in self.balances, "CONTRACT_VALIDATE_ERROR")
        fee = (signed_transaction.ByteSize() + 64) * PRICES["getTransactionFee"]
        _require(self.balance(sender) >= fee, "BANDWITH_ERROR")
        if isinstance(action, tron_pb2.TransferContract):
            receipt = self._send_coin(sender, action, fee)
        else:
            receipt = self._send_token(sender, action, fee, raw.fee_limit)
        self._add_balance(None, sender, -receipt["fee"])
        return receipt

    def _send_coin(self, sender, action, fee):
        receiver = to_base58check_address(action.to_address)
        if (None, receiver) not in self.balances:
            fee = PRICES["getCreateAccountFee"] + PRICES["getCreateNewAccountFeeInSystemContract"]
        affordable = 0 < action.amount <= self.balance(sender) - fee
        _require(affordable and receiver != sender, "CONTRACT_VALIDATE_ERROR")
        self._transfer(None, sender, receiver, action.amount)
        return {"fee": fee, "contractResult": [""], "receipt": {"net_fee": fee}}

    def _send_token(self, sender, action, fee, fee_limit):
        assert (action.data[:4], len(action.data)) == (SEND, 68)
        token = to_base58check_address(action.contract_address)
        receiver = to_base58check_address(action.data[16:36])
        minor = int.from_bytes(action.data[36:])
        price = PRICES["getEnergyFee"]
        required_energy, _ = self._compute_energy(self.balance(receiver, token))
        energy = min(required_energy, min(fee_limit, self.balance(sender) - fee) // price)
        paid = self.balance(sender, token) >= minor
        returned = self._get_return_value(token, paid)
        receipt = {"fee": fee + energy * price, "contractResult": [returned or ""]}
        if energy < required_energy or returned is None:
            result = "OUT_OF_ENERGY" if energy < required_energy else "REVERT"
            return receipt | {"result": "FAILED", "receipt": {"result": result}}
        logs = [self._transfer(token, sender, receiver, minor)] if paid else []
        return receipt | _omit_empty(receipt={"result": "SUCCESS"}, log=logs)


def _build_transfer_log(contract, sender, receiver, minor):
    from_, to = (f"{to_tvm_address(party).hex():0>64}" for party in (sender, receiver))
    address = to_tvm_address(contract).hex() if contract else None
    return {"address": address, "topics": [TRANSFER, from_, to], "data": f"{minor:064x}"}


def _find_receipt(blocks, transaction_id):
    return next(
        (
            receipt
            for block in blocks
            for receipt in block.receipts
            if receipt["id"] == transaction_id
        ),
        {},
    )


def _omit_empty(**fields):
    """Return `fields` without zero or empty values, as a node does."""
    return {name: value for name, value in fields.items() if value}


def _require(condition, code):
    if not condition:
        raise BroadcastError(code)


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        with self.server.lock:
            self.server.keys.add(self.headers["TRON-PRO-API-KEY"])
            response = json.dumps(self.server.build_response(self.path, body)).encode()
        self.send_response(200)
        self.end_headers()
        self.wfile.write(response)

    def log_message(self, *_):
        pass
