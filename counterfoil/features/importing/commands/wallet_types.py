"""Chooses the type of each wallet that an import opens."""

from collections.abc import Sequence

from counterfoil.domain.errors import InvalidInputError
from counterfoil.domain.wallet import WalletType

_TYPES_BY_WORD = {
    "asset": WalletType.ASSET,
    "assets": WalletType.ASSET,
    "liability": WalletType.LIABILITY,
    "liabilities": WalletType.LIABILITY,
    "equity": WalletType.EQUITY,
    "income": WalletType.INCOME,
    "revenue": WalletType.INCOME,
    "revenues": WalletType.INCOME,
    "expense": WalletType.EXPENSE,
    "expenses": WalletType.EXPENSE,
}
_ROOT_SEGMENT_COUNT = 2
"""The root of a chart of accounts may follow one namespace, as in `acme:assets:bank`."""


def parse_wallet_type(text: str) -> WalletType:
    if wallet_type := _TYPES_BY_WORD.get(text.strip().lower()):
        return wallet_type
    raise InvalidInputError(f"wallet type {text[:40]!r} is not one of {', '.join(WalletType)}")


class WalletTypeRules:
    """Each of `rules` is `SEGMENTS=TYPE`, or `TYPE` for the names that no other rule matches."""

    def __init__(self, rules: Sequence[str] | str) -> None:
        self._types_by_segments: dict[str, WalletType] = {}
        for rule in [rules] if isinstance(rules, str) else rules:
            segments, _, type_name = rule.rpartition("=")
            segments, wallet_type = segments.strip(": ").casefold(), parse_wallet_type(type_name)
            if self._types_by_segments.setdefault(segments, wallet_type) is not wallet_type:
                raise InvalidInputError(f"wallet type rule {rule!r} contradicts an earlier rule")
        self._default_type = self._types_by_segments.pop("", None)

    def get_type(self, wallet_name: str) -> WalletType | None:
        """The rule whose segments end deepest in `wallet_name` wins, and then the longest."""
        name = wallet_name.casefold()
        matches = [
            (offset + len(segments), len(segments), wallet_type)
            for segments, wallet_type in self._types_by_segments.items()
            if (offset := f":{name}:".rfind(f":{segments}:")) >= 0
        ]
        if matches:
            return max(matches)[2]
        return self._default_type


def infer_wallet_type(wallet_name: str) -> WalletType:
    """Return the type that a root segment of `wallet_name` spells, or else LIABILITY."""
    root_segments = wallet_name.casefold().split(":")[:_ROOT_SEGMENT_COUNT]
    return next(filter(None, map(_TYPES_BY_WORD.get, root_segments)), WalletType.LIABILITY)
