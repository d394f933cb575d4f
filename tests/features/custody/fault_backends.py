"""The responses of current, lagging and pruned nodes, for each chain family."""

import json
from copy import copy
from urllib.request import ProxyHandler, Request, build_opener

from tests.features.chains.solana_node import RpcError


def copy_node(node):
    """Return a read-only replica of a fake `node`, which later blocks do not change."""
    with node.lock:
        replica = copy(node)
        for name, value in vars(node).items():
            if isinstance(value, list | dict | set):
                setattr(replica, name, copy(value))
        return replica


class JsonRpcBackends:
    def get_method(self, _path, request):
        return request["method"]

    def build_rate_limit_error(self, request):
        return self.build_error(request, 429, "Too many requests")

    def build_error(self, request, code, message):
        return {"jsonrpc": "2.0", "id": request["id"], "error": {"code": code, "message": message}}

    def build_result(self, request, result):
        return {"jsonrpc": "2.0", "id": request["id"], "result": result}


class EvmBackends(JsonRpcBackends):
    """`eth_getLogs` omits, with no error, the blocks of a range that the node lacks."""

    BROADCAST_METHOD = "eth_sendRawTransaction"
    LOOKUP_METHODS = "eth_getLogs", "eth_getTransactionReceipt", "eth_getTransactionByHash"
    STATE_METHODS = "eth_call", "eth_getBalance", "eth_getTransactionCount", "eth_getCode"

    def __init__(self, chain):
        self._node = chain.node
        self._opener = build_opener(ProxyHandler({}))

    def take_snapshot(self):
        """Return the block number of each tag."""
        latest, finalized = map(self._get_block_number, ("latest", "finalized"))
        return {"latest": latest, "pending": latest, "safe": finalized, "finalized": finalized}

    def call_current(self, _path, request):
        body, headers = json.dumps(request).encode(), {"Content-Type": "application/json"}
        with self._opener.open(Request(self._node.url, body, headers)) as response:
            return json.load(response)

    def call_lagging(self, snapshot, path, request):
        method, head = request["method"], snapshot["latest"]
        params = [
            hex(snapshot[param]) if isinstance(param, str) and param in snapshot else param
            for param in request["params"]
        ]
        if method == "eth_blockNumber":
            return self.build_result(request, hex(head))
        if method in self.STATE_METHODS and self._get_block_number(params[-1]) > head:
            return self.build_error(request, -32000, "header not found")
        if method == "eth_getBlockReceipts" and self._get_block_number(params[0]) > head:
            return self.build_result(request, None)
        block_hash = method == "eth_getLogs" and params[0].get("blockHash")
        if block_hash and self._get_block_number(block_hash) > head:
            return self.build_result(request, [])  # Geth returns an error here, but not Besu 24.
        response = self.call_current(path, request | {"params": params})
        return self._filter_result(response, lambda number: number <= head)

    def call_pruned(self, path, request):
        """The node has every block, but the state, logs and receipts of only the latest."""
        method, params, head = (
            request["method"],
            request["params"],
            self._get_block_number("latest"),
        )
        if method in self.STATE_METHODS and self._get_block_number(params[-1]) < head:
            return self.build_error(request, -32000, "missing trie node")
        if method == "eth_getBlockReceipts" and self._get_block_number(params[0]) < head:
            return self.build_result(request, None)
        response = self.call_current(path, request)
        if method in self.LOOKUP_METHODS:
            return self._filter_result(response, lambda number: number >= head)
        return response

    def _get_block_number(self, block_id):
        if isinstance(block_id, dict):  # EIP-1898
            block_id = block_id.get("blockHash") or block_id["blockNumber"]
        if len(block_id) == 66:
            return int(self._node.rpc("eth_getBlockByHash", block_id, False)["number"], 16)
        if block_id.startswith("0x"):
            return int(block_id, 16)
        return int(self._node.rpc("eth_getBlockByNumber", block_id, False)["number"], 16)

    def _filter_result(self, response, has_block):
        def is_visible(item):
            number = isinstance(item, dict) and item.get("blockNumber", item.get("number"))
            return not number or has_block(int(number, 16))

        if isinstance(result := response.get("result"), list):
            return response | {"result": list(filter(is_visible, result))}
        return response if is_visible(result) else response | {"result": None}


class SolanaBackends(JsonRpcBackends):
    """A signature status is null, with no error, if the node lacks the transaction's block."""

    BROADCAST_METHOD = "sendTransaction"
    LOOKUP_METHODS = "getSignatureStatuses", "getTransaction", "getSignaturesForAddress"
    STATE_METHODS = "getAccountInfo", "getBalance", "getTokenAccountsByOwner"

    def __init__(self, chain):
        self._node = chain.node

    def take_snapshot(self):
        return copy_node(self._node)

    def call_current(self, path, request):
        return self.call_lagging(self._node, path, request)

    def call_lagging(self, snapshot, _path, request):
        try:
            with snapshot.lock:
                result = snapshot.build_response(request["method"], request.get("params", []))
        except RpcError as error:
            return self.build_error(request, *error.args)
        return self.build_result(request, result)

    def call_pruned(self, path, request):
        """The node has no block before the latest finalized one."""
        replica = copy_node(self._node)
        replica.lost = set(range(replica.final))
        return self.call_lagging(replica, path, request)


class TronBackends:
    """A transaction or its info is `{}`, with no error, if the node lacks the block."""

    BROADCAST_METHOD = "broadcasthex"
    LOOKUP_METHODS = "gettransactioninfobyid", "gettransactionbyid", "gettransactioninfobyblocknum"
    STATE_METHODS = "getaccount", "triggerconstantcontract"

    def __init__(self, chain):
        self._node = chain

    def get_method(self, path, _request):
        return path.rpartition("/")[2]

    def build_rate_limit_error(self, _request):
        return {"Error": "request rate exceeded the allowed_rps(15)"}

    def take_snapshot(self):
        return copy_node(self._node)

    def call_current(self, path, request):
        return self.call_lagging(self._node, path, request)

    def call_lagging(self, snapshot, path, request):
        with snapshot.lock:
            return snapshot.build_response(path, request)

    def call_pruned(self, path, request):
        """A lite fullnode with history queries enabled, and no block before the solidified one."""
        response = self.call_current(path, request)
        if self.get_method(path, request) in self.LOOKUP_METHODS:
            info = (
                self.call_current("/wallet/gettransactioninfobyid", request)
                if "value" in request
                else {}
            )
            number = request.get("num", info.get("blockNumber", 0))
        else:
            number = int(request.get("id_or_num", 0)) or self._node.final  # The genesis is kept.
        return response if number >= self._node.final else {}
