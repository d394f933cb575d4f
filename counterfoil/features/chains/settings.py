"""The enabled chains, parsed from the TOML in `COUNTERFOIL_CHAINS`."""

import re
from decimal import Decimal
from typing import Annotated, NamedTuple

import msgspec
from msgspec import Meta, Struct

from counterfoil.domain.errors import InvalidInputError
from counterfoil.domain.money import MAX_DECIMALS, Unit
from counterfoil.features.chains.domain import Family
from counterfoil.infra.settings import BadSetting, FeatureSettings, Settings

Url = Annotated[str, Meta(pattern="^https?://[^/]")]
Key = Annotated[str, Meta(pattern=r"^[!-~]+\Z")]


class Network(NamedTuple):
    family: Family
    chain_id: int | str
    """The id that an endpoint must report. For Solana and Tron, the genesis block's hash."""
    coin: str
    coin_decimals: int
    explorer: str


NETWORKS = {
    "ethereum": Network(Family.EVM, 1, "ETH", 18, "https://etherscan.io/tx/"),
    "bsc": Network(Family.EVM, 56, "BNB", 18, "https://bscscan.com/tx/"),
    "polygon": Network(Family.EVM, 137, "POL", 18, "https://polygonscan.com/tx/"),
    "tron": Network(
        Family.TRON,
        "00000000000000001ebf88508a03865c71d452e25f4d51194196a1d22b6653dc",
        "TRX",
        6,
        "https://tronscan.org/#/transaction/",
    ),
    "solana": Network(
        Family.SOLANA,
        "5eykt4UsFv8P8NJdTREpY1vzqKqZKvdpKuc147dw2N9d",
        "SOL",
        9,
        "https://solscan.io/tx/",
    ),
}


_AMOUNT_FIELDS = ("min_withdrawal", "daily_limit", "approval_threshold", "min_sweep", "hot_limit")


class Token(Struct, kw_only=True, forbid_unknown_fields=True):
    symbol: Annotated[str, Meta(pattern="^[A-Z0-9]{2,16}$")]
    contract: str
    decimals: Annotated[int, Meta(ge=0, le=MAX_DECIMALS)]
    price_id: Annotated[str, Meta(pattern="^[a-z0-9_-]+$")] | None = None
    """The token's id in the price feed."""
    min_withdrawal: Decimal = Decimal(1)
    daily_limit: Decimal = Decimal(10_000)
    approval_threshold: Decimal | None = None
    """The most that a user may withdraw in a day unapproved. With none, every withdrawal waits."""
    min_sweep: Decimal = Decimal(10)
    hot_limit: Decimal | None = None

    def __post_init__(self) -> None:
        unit = Unit(self.symbol, self.decimals)
        for name in _AMOUNT_FIELDS:
            if (amount := getattr(self, name)) is not None:
                try:
                    unit.to_minor(amount, name, zero=name != "min_sweep")
                except InvalidInputError as error:
                    raise ValueError(str(error)) from None


class Chain(Struct, kw_only=True, forbid_unknown_fields=True):
    """One chain's configuration. Omitted fields default to those of the mainnet `name`."""

    name: str
    rpc: Annotated[list[Url], Meta(min_length=1)]
    tokens: Annotated[list[Token], Meta(min_length=1)]
    chain_id: int | str | None = None
    confirmations: Annotated[int, Meta(ge=1)] | None = None
    """On an EVM chain, a block depth to use in place of the `finalized` tag."""
    explorer: Url | None = None
    explorer_api: Url | None = None
    """If given, a deposit is credited only once this explorer shows it too."""
    explorer_key: Key | None = None
    trongrid_keys: dict[str, Key] = {}
    """By the URL in `rpc`, so that no other provider sees one."""
    poll_seconds: Annotated[float, Meta(ge=0.05)] = 0
    """Defaults to 3, and to 15 on Tron, where TronGrid has a daily quota."""
    timeout_seconds: Annotated[float, Meta(gt=0, le=120)] = 15
    max_fee: Decimal | None = None
    """The maximum fee of one transaction, in the native coin."""
    bump_seconds: Annotated[float, Meta(ge=0)] = 180
    """How long a transaction waits for a block before it is replaced with a higher fee."""
    cold: str | None = None
    """An address whose key we never hold."""
    priority_lamports: Annotated[int, Meta(ge=0, le=10**9)] = 10_000
    """On Solana, what each transaction offers above the base fee."""

    def __post_init__(self) -> None:
        """Fill in the network's defaults, and raise `ValueError` for an invalid field."""
        if self.name not in NETWORKS:
            raise ValueError(f"name must be one of {', '.join(NETWORKS)}")
        if not self.trongrid_keys.keys() <= set(self.rpc):
            raise ValueError("trongrid_keys must name URLs exactly as rpc does")
        self.chain_id = self.chain_id or self.network.chain_id
        self.explorer = self.explorer or self.network.explorer
        self.poll_seconds = self.poll_seconds or (15 if self.name == "tron" else 3)
        if not self.cold and any(token.hot_limit is not None for token in self.tokens):
            raise ValueError("hot_limit needs the chain's cold address")
        for field in ("symbol", "contract"):
            values = [getattr(token, field).upper() for token in self.tokens]
            if len(set(values)) < len(values) or self.network.coin in values:
                raise ValueError(f"each token needs a {field} of its own")
        if self.max_fee is not None:
            try:
                self.coin.to_minor(self.max_fee, "max_fee")
            except InvalidInputError as error:
                raise ValueError(str(error)) from None
        if self.network.family is Family.EVM:
            if not isinstance(self.chain_id, int):
                raise ValueError("chain_id must be a number")
            for token in self.tokens:
                if not re.fullmatch("0x[0-9a-fA-F]{40}", token.contract):
                    raise ValueError(f"the contract of {token.symbol} must be 0x and 40 hex digits")

    def __repr__(self) -> str:
        return f"Chain({self.name})"  # Its URLs may hold API keys.

    @property
    def network(self) -> Network:
        return NETWORKS[self.name]

    @property
    def coin(self) -> Unit:
        return Unit(f"{self.network.coin}.{self.name.upper()}", self.network.coin_decimals)

    def get_unit(self, token: Token) -> Unit:
        """Return the unit of `token`. Each chain's token is a separate asset: USDC.ETHEREUM."""
        return Unit(f"{token.symbol}.{self.name.upper()}", token.decimals)

    def format_explorer_url(self, transaction: str) -> str:
        """Return the block explorer URL of `transaction`."""
        return f"{self.explorer}{transaction}"


class _ChainsFile(Struct, forbid_unknown_fields=True):
    chains: list[Chain]


def read_chains(text: str | None) -> dict[str, Chain]:
    """Parse the TOML `text` into chains by name. Raise `ValueError` with the error's location."""
    chains = msgspec.toml.decode(text, type=_ChainsFile).chains if text else []
    if len(chains_by_name := {chain.name: chain for chain in chains}) < len(chains):
        raise ValueError("a chain is listed twice")
    return chains_by_name


class ChainSettings(FeatureSettings, frozen=True):
    chains: str | None = None

    def check(self, settings: Settings) -> None:
        try:
            read_chains(self.chains)
        except ValueError as error:
            raise BadSetting(f"COUNTERFOIL_CHAINS is not valid: {error}") from None


def has_chains(settings: Settings) -> bool:
    return bool(settings.get_section(ChainSettings).chains)
