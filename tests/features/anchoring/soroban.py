"""A fake Soroban RPC server with one account and one contract. It decodes and checks the XDR."""

import json
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread

from stellar_sdk import (
    Address,
    Keypair,
    SorobanDataBuilder,
    StrKey,
    TransactionEnvelope,
    scval,
    xdr,
)

PASSPHRASE = "A network for tests"
CONTRACT = StrKey.encode_contract(bytes(range(32)))
RESOURCE_FEE = 54_321
_ARGUMENT_TYPES = ["ADDRESS", "STRING", "BYTES", "U64", "U32", "VOID", "VOID"]


class Soroban:
    def __init__(self):
        self.key = Keypair.random()
        self.sequence = 7 << 32
        self.ahead_s = 0
        self.script = []
        """The outcomes of the next sends: TRY_AGAIN_LATER, LOST, UNANSWERED or FAILED."""
        self.sent = []
        self.history = {}
        self.stored = {}
        self.faults = []

    def answer(self, method, params):
        """Return the result of the JSON-RPC `method`, or None to send no response."""
        now = int(time.time()) + self.ahead_s
        common_fields = {"latestLedger": 100, "latestLedgerCloseTime": str(now)}
        match method:
            case "getNetwork":
                return {"passphrase": PASSPHRASE, "protocolVersion": 23}
            case "getLedgerEntries":
                entry = {
                    "key": params["keys"][0],
                    "xdr": self._encode_account_entry(),
                    "lastModifiedLedgerSeq": 1,
                }
                return common_fields | {"entries": [entry]}
            case "simulateTransaction":
                return common_fields | self._simulate_transaction(params["transaction"])
            case "sendTransaction":
                result = self._send_transaction(params["transaction"], now)
                return result and common_fields | result
            case "getTransaction":
                status_fields = self.history.get(params["hash"], {"status": "NOT_FOUND"})
                oldest = {"oldestLedger": 1, "oldestLedgerCloseTime": "1"}
                return common_fields | oldest | status_fields | {"txHash": params["hash"]}
        raise AssertionError(method)

    def _encode_account_entry(self):
        account = xdr.AccountEntry(
            self.key.xdr_account_id(),
            xdr.Int64(10**9),
            xdr.SequenceNumber(xdr.Int64(self.sequence)),
            xdr.Uint32(0),
            None,
            xdr.Uint32(0),
            xdr.String32(b""),
            xdr.Thresholds(bytes([1, 0, 0, 0])),
            [],
            xdr.AccountEntryExt(0),
        )
        return xdr.LedgerEntryData(xdr.LedgerEntryType.ACCOUNT, account=account).to_xdr()

    def _decode_envelope(self, envelope_xdr):
        envelope = TransactionEnvelope.from_xdr(envelope_xdr, PASSPHRASE)
        (operation,) = envelope.transaction.operations
        call = operation.host_function.invoke_contract
        assert envelope.transaction.source.account_id == self.key.public_key
        assert Address.from_xdr_sc_address(call.contract_address).address == CONTRACT
        arity = {b"get_attestation": 2, b"submit_attestation": 7}[call.function_name.sc_symbol]
        assert [
            argument.type.name.removeprefix("SCV_") for argument in call.args
        ] == _ARGUMENT_TYPES[:arity]
        business, label, *values = map(scval.to_native, call.args)
        assert business.address == self.key.public_key
        return envelope, call, label, values

    def _simulate_transaction(self, envelope_xdr):
        _, call, label, values = self._decode_envelope(envelope_xdr)
        result, auth = scval.to_void(), []
        if values and label in self.stored:
            return {"error": "HostError: Error(WasmVm, InvalidAction)"}
        if values:
            function = xdr.SorobanAuthorizedFunction(xdr.SorobanAuthorizedFunctionType(0), call)
            by_source = xdr.SorobanCredentials(xdr.SorobanCredentialsType(0))
            invocation = xdr.SorobanAuthorizedInvocation(function, [])
            auth = [xdr.SorobanAuthorizationEntry(by_source, invocation).to_xdr()]
        elif label in self.stored:
            root, timestamp, version, *_ = self.stored[label]
            result = scval.to_vec(
                [scval.to_bytes(root), scval.to_uint64(timestamp), scval.to_uint32(version)]
            )
        return {
            "transactionData": SorobanDataBuilder().set_resource_fee(RESOURCE_FEE).build().to_xdr(),
            "minResourceFee": str(RESOURCE_FEE),
            "results": [{"auth": auth, "xdr": result.to_xdr()}],
        }

    def _send_transaction(self, envelope_xdr, now):
        envelope, call, label, values = self._decode_envelope(envelope_xdr)
        transaction, transaction_hash = envelope.transaction, envelope.hash_hex()
        (signature,) = envelope.signatures
        self.key.verify(envelope.hash(), signature.signature)
        assert transaction.fee > transaction.soroban_data.resource_fee.int64 == RESOURCE_FEE
        assert transaction.operations[0].auth[0].root_invocation.function.contract_fn == call
        assert now <= transaction.preconditions.time_bounds.max_time
        self.sent.append(transaction_hash)
        if transaction_hash in self.history:
            return {"status": "DUPLICATE", "hash": transaction_hash}
        if transaction.sequence != self.sequence + 1:
            rejection = xdr.TransactionResultResult(xdr.TransactionResultCode.txBAD_SEQ)
            result = xdr.TransactionResult(xdr.Int64(0), rejection, xdr.TransactionResultExt(0))
            return {"status": "ERROR", "hash": transaction_hash, "errorResultXdr": result.to_xdr()}
        outcome = self.script.pop(0) if self.script else None
        if outcome == "TRY_AGAIN_LATER":
            return {"status": outcome, "hash": transaction_hash}
        if outcome != "LOST":
            self.sequence += 1
            self.history[transaction_hash] = {"status": "FAILED", "ledger": 100}
            if outcome != "FAILED":
                assert label not in self.stored
                self.stored[label] = values
                self.history[transaction_hash]["status"] = "SUCCESS"
        return (
            None
            if outcome in ("LOST", "UNANSWERED")
            else {"status": "PENDING", "hash": transaction_hash}
        )


@contextmanager
def running():
    """Serve a `Soroban` on a free port. On exit, fail if any request raised an error."""
    node = Soroban()

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            try:
                result = node.answer(request["method"], request["params"])
            except Exception as error:
                node.faults.append(error)
                raise
            if result is None:
                self.rfile.read()  # Send nothing until the client times out.
                return
            self.send_response(200)
            self.end_headers()
            response = {"jsonrpc": "2.0", "id": request["id"], "result": result}
            self.wfile.write(json.dumps(response).encode())

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        node.url = f"http://127.0.0.1:{server.server_port}"
        Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield node
        finally:
            server.shutdown()
    assert not node.faults
