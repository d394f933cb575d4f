"""Finds an owner's token accounts, with or without `getTokenAccountsByOwner`.

Agave 5.0 removed that method. Providers serve it from a separate account index.
"""

import logging

from solders.pubkey import Pubkey
from solders.token.associated import get_associated_token_address
from solders.token.state import TokenAccount

from counterfoil.features.chains.domain import Address
from counterfoil.features.chains.infra.adapter import ChainUnavailableError
from counterfoil.features.chains.infra.rpc import Endpoint, EndpointPool, RpcError
from counterfoil.features.chains.infra.solana.node import (
    BASE64,
    TOKEN_PROGRAM,
    Json,
    decode_account_data,
)

METHOD_NOT_FOUND = -32601
KEY_EXCLUDED_FROM_INDEX = -32010

log = logging.getLogger(__name__)


class TokenAccountReader:
    def __init__(self, endpoints: EndpointPool, endpoint_count: int) -> None:
        self._endpoints, self._endpoint_count = endpoints, endpoint_count
        self._endpoints_without_index: set[Endpoint] = set()

    async def fetch_accounts(
        self, owner: Address, mint: Address, commitment: Json
    ) -> dict[Pubkey, TokenAccount]:
        """Return all accounts of `owner`, or the associated one if no endpoint has an index."""
        try:
            return await self._endpoints.call_with_failover(
                lambda node: self._query_index(node, owner, mint, commitment)
            )
        except ChainUnavailableError:
            # An outage of an endpoint that has an index must not lower a balance.
            if len(self._endpoints_without_index) < self._endpoint_count:
                raise
        return await self._endpoints.call_with_failover(
            lambda node: _fetch_associated_account(node, owner, mint, commitment)
        )

    async def _query_index(
        self, node: Endpoint, owner: Address, mint: Address, commitment: Json
    ) -> dict[Pubkey, TokenAccount]:
        """Call `getTokenAccountsByOwner`, and record whether `node` supports it."""
        options = commitment | BASE64
        try:
            response = await node.call("getTokenAccountsByOwner", owner, {"mint": mint}, options)
        except RpcError as error:
            is_unsupported = error.rpc_code in (METHOD_NOT_FOUND, KEY_EXCLUDED_FROM_INDEX)
            if is_unsupported and node not in self._endpoints_without_index:
                self._endpoints_without_index.add(node)
                log.warning("solana: an endpoint does not serve getTokenAccountsByOwner")
            raise
        self._endpoints_without_index.discard(node)
        return {
            Pubkey.from_string(row["pubkey"]): TokenAccount.from_bytes(
                decode_account_data(row["account"])
            )
            for row in response["value"]
        }


async def _fetch_associated_account(
    node: Endpoint, owner: Address, mint: Address, commitment: Json
) -> dict[Pubkey, TokenAccount]:
    address = get_associated_token_address(Pubkey.from_string(owner), Pubkey.from_string(mint))
    account = (await node.call("getAccountInfo", str(address), commitment | BASE64))["value"]
    if account is None or account["owner"] != TOKEN_PROGRAM:
        return {}
    token_account = TokenAccount.from_bytes(decode_account_data(account))
    return {address: token_account} if str(token_account.owner) == owner else {}
