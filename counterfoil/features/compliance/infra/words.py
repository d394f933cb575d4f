"""Splits a name into words, normalized for script, case and punctuation."""

import re
from collections.abc import Iterable

from anyascii import anyascii

MAX_WORDS = 40

_WORD = re.compile("[a-z0-9]+")
_IGNORED_PUNCTUATION = str.maketrans("", "", ".'`")
_is_emoji = re.compile(r":\w+:").fullmatch
_is_stop_word = re.compile(
    "and|the|co|company|corp|inc|limited|ltd|llc|plc|gmbh|jsc|ooo|sa|sro"
    "|mr|mrs|ms|miss|dr|prof|jr|sr"
).fullmatch
_VARIANTS = str.maketrans("cyw", "kiv")
"""Letters between which transliterations differ: Victor and Viktor, Sergey and Sergei."""
_HOMOGLYPHS = str.maketrans("ВНРСХУрсхѕΗΡΧνρ", "BHPCXYpcxsHPXvp")  # noqa: RUF001
"""Cyrillic and Greek letters that look like one Latin letter, and sound like another."""


def normalize_words(name: str) -> list[str]:
    """Return the normalized words of `name`. Omit titles and legal forms, unless none remain."""
    latin_words = _transliterate(name)
    return _fold_spelling_variants(
        [word for word in latin_words if not _is_stop_word(word)] or latin_words
    )


def get_name_variants(name: str) -> set[tuple[str, ...]]:
    """Return the word sequences to match for `name`.

    They are its transliteration, its homoglyph form, and one that keeps stop words, because
    Co and Sa are also surnames.
    """
    variants = (
        normalize_words(name),
        normalize_words(name.translate(_HOMOGLYPHS)),
        _fold_spelling_variants(_transliterate(name)),
    )
    return set(map(tuple, variants))


def _transliterate(name: str) -> list[str]:
    """Split `name` into lowercase ASCII words, without emoji or punctuation."""
    latin = "".join(
        " " if _is_emoji(characters) else characters for characters in map(anyascii, name)
    )
    return _WORD.findall(latin.lower().translate(_IGNORED_PUNCTUATION))


def _fold_spelling_variants(latin_words: Iterable[str]) -> list[str]:
    """Map each letter in `_VARIANTS` to its canonical one, and keep the first `MAX_WORDS`."""
    return [word.translate(_VARIANTS) for word in latin_words][:MAX_WORDS]
