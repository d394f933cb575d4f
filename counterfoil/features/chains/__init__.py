"""Chain configuration, RPC adapters, and the submission of signed transactions."""

from counterfoil.feature import Feature
lazy from counterfoil.features.chains.domain import (
    Address,
    Family,
    IncomingTransfer,
    Payment,
    SignedTransaction,
)
lazy from counterfoil.features.chains.infra.adapter import (
    ChainUnavailableError,
    NonceAdapter,
    RangeTooWideError,
    SenderState,
    Status,
    TransactionOutcome,
    UnsignedTransaction,
)
lazy from counterfoil.features.chains.infra.evm.node import (
    fetch_chain_id,
    fetch_heads,
    fetch_height,
    fetch_nonce,
    find_block_by_nonce,
)
lazy from counterfoil.features.chains.infra.evm.transactions import (
    broadcast_transaction,
    estimate_gas,
    fetch_outcome,
    price_transaction,
    sign_transaction,
)
lazy from counterfoil.features.chains.infra.rate_limits import Backoff, RateLimitedError
lazy from counterfoil.features.chains.infra.registry import ChainRegistry
lazy from counterfoil.features.chains.infra.rpc import Endpoint, RpcError
lazy from counterfoil.features.chains.infra.tron.install import install_tron
lazy from counterfoil.features.chains.lifecycle import ChainsLifecycle
lazy from counterfoil.features.chains.settings import Chain, ChainSettings, Token, has_chains
lazy from counterfoil.features.chains.submission import advance_submission

__all__ = [
    "Address",
    "Backoff",
    "Chain",
    "ChainRegistry",
    "ChainUnavailableError",
    "Endpoint",
    "Family",
    "IncomingTransfer",
    "NonceAdapter",
    "Payment",
    "RangeTooWideError",
    "RateLimitedError",
    "RpcError",
    "SenderState",
    "SignedTransaction",
    "Status",
    "Token",
    "TransactionOutcome",
    "UnsignedTransaction",
    "advance_submission",
    "broadcast_transaction",
    "estimate_gas",
    "feature",
    "fetch_chain_id",
    "fetch_heads",
    "fetch_height",
    "fetch_nonce",
    "fetch_outcome",
    "find_block_by_nonce",
    "has_chains",
    "install_tron",
    "price_transaction",
    "sign_transaction",
]

feature = Feature(
    name="chains", policies=lambda: [ChainsLifecycle], settings=lambda: [ChainSettings]
)
