"""The configured anchoring networks. Each chain's library is imported on first use."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager

from counterfoil.features.anchoring.infra.chain import Chain, ChainError
from counterfoil.features.anchoring.settings import AnchorSettings
from counterfoil.features.chains import ChainUnavailableError
lazy from counterfoil.features.anchoring.infra.evm import EvmAnchorClient
lazy from counterfoil.features.anchoring.infra.soroban import SorobanAnchorClient


@asynccontextmanager
async def connect_network(settings: AnchorSettings, network: str) -> AsyncIterator[Chain]:
    """Connect to `network`. Errors become `ChainError`, as a library's may quote a URL or key."""
    try:
        async with aclosing(await asyncio.to_thread(_create_client, settings, network)) as chain:
            await chain.check()
            yield chain
    except ChainError:
        raise
    except Exception as error:
        cause = error if isinstance(error, ChainUnavailableError) else type(error).__name__
        raise ChainError(f"the call to the chain's node failed: {cause}") from None


def _create_client(settings: AnchorSettings, network: str) -> Chain:
    if network.startswith("evm:"):
        return EvmAnchorClient(settings)
    return SorobanAnchorClient(settings)
