"""The configured chains, each with its adapter."""

from importlib import import_module

from counterfoil.domain.errors import InvalidInputError, NotFoundError
from counterfoil.features.chains.infra.adapter import Adapter
from counterfoil.features.chains.settings import Chain, ChainSettings, Token, read_chains

_INSTALL_COMMANDS = {
    "evm": "pip install 'counterfoil[evm]'",
    "solana": "pip install 'counterfoil[solana]'",
    "tron": "counterfoil chains install-tron",
}


class ChainRegistry(dict[str, Chain]):
    def __init__(self, settings: ChainSettings) -> None:
        super().__init__(read_chains(settings.chains))
        self._adapters: dict[str, Adapter] = {}

    def __missing__(self, name: str) -> Chain:
        raise NotFoundError(f"this ledger has no chain {name}")

    def get_adapter(self, name: str) -> Adapter:
        """Return the cached adapter of chain `name`. Its family's `connect(chain)` does no I/O."""
        if name not in self._adapters:
            family = import_module(
                f"counterfoil.features.chains.infra.{self[name].network.family}.adapter"
            )
            self._adapters[name] = family.connect(self[name])
        return self._adapters[name]

    def check(self) -> None:
        """Validate contract and cold addresses with each family's library, without network I/O."""
        for name, chain in self.items():
            try:
                adapter = self.get_adapter(name)
            except ImportError:
                command = _INSTALL_COMMANDS[chain.network.family]
                raise InvalidInputError(
                    f"{name} needs a library that is not installed: {command}"
                ) from None
            except InvalidInputError as error:
                raise InvalidInputError(f"a token's contract on {name}: {error}") from None
            try:
                if chain.cold is not None:
                    adapter.normalize_address(chain.cold)
            except InvalidInputError as error:
                raise InvalidInputError(f"cold on {name}: {error}") from None

    def get_token(self, asset: str) -> tuple[Chain, Token]:
        """Return the chain and token of the asset code `asset`, or raise `NotFoundError`."""
        for chain in self.values():
            for token in chain.tokens:
                if chain.get_unit(token).code == asset:
                    return chain, token
        raise NotFoundError(f"{asset} is not a token on any of this ledger's chains")

    async def aclose(self) -> None:
        for adapter in self._adapters.values():
            await adapter.close()
