"""Fuzzy matching of a name against listed names. Words are paired, so their order is ignored."""

from collections import Counter, defaultdict
from collections.abc import Container, Iterable, Mapping, Sequence, Set
from functools import lru_cache

from msgspec import Struct
from rapidfuzz import fuzz, process

from counterfoil.features.compliance.domain.sanctions import Entry, SanctionsMatch
from counterfoil.features.compliance.infra.words import get_name_variants, normalize_words

HIT_SCORE = 90
_MIN_WORD_SCORE = 70
"""The minimum similarity at which two words are paired."""
_OMISSION_COST = 5
"""People leave out middle names and second surnames, but the rest must then be closer."""
_PREFIXES = {*normalize_words("abd abou abu al el haji hajji mullah sayyed seyed shaykh sheikh")}
"""They come before the name that a person is known by."""
_PARTICLES = _PREFIXES | {*normalize_words("ben bin da de del der dos ibn la van von")}


class _ListedName(Struct, frozen=True, gc=False):
    entry: Entry
    name: str
    words: list[str]
    primary_indexes: tuple[int, ...]
    """For an individual, the indexes in `words` of the first given name and the first surname."""


def _parse_listed_name(entry: Entry, name: str) -> _ListedName:
    """Split `name`, which is `SURNAME, Given Names` for an individual, into normalized words."""
    surnames, _, given_names = name.partition(",")
    surname_words, given_name_words = normalize_words(surnames), normalize_words(given_names)
    if entry.kind != "individual" or not (surname_words and given_name_words):
        return _ListedName(entry, name, normalize_words(name), ())
    primary_indexes = (
        _find_first_index(given_name_words, _PREFIXES),
        len(given_name_words) + _find_first_index(surname_words, _PARTICLES),
    )
    return _ListedName(entry, name, given_name_words + surname_words, primary_indexes)


def _find_first_index(name_words: Sequence[str], excluded_words: Container[str]) -> int:
    """Return the index of the first word that is not in `excluded_words`, or else 0."""
    return next((index for index, word in enumerate(name_words) if word not in excluded_words), 0)


class NameIndex:
    def __init__(self, entries: Iterable[Entry]) -> None:
        self._listed_names = [
            _parse_listed_name(entry, name) for entry in entries for name in entry.names
        ]
        self._indexes_by_word: dict[str, list[int]] = defaultdict(list)
        self._indexes_by_joined_name: dict[str, list[int]] = defaultdict(list)
        for index, listed in enumerate(self._listed_names):
            self._indexes_by_joined_name["".join(listed.words)].append(index)
            for word in listed.words:
                self._indexes_by_word[word].append(index)
        self._vocabulary = list(self._indexes_by_word)
        self._find_similar_cached = lru_cache(maxsize=10_000)(self._find_similar_words)

    def find_matches(self, name: str) -> list[SanctionsMatch]:
        """Return the best match per entry that reaches `HIT_SCORE`, highest score first."""
        best_matches: dict[int, SanctionsMatch] = {}
        scores = [
            pair
            for variant in get_name_variants(name)
            for pair in self._score_candidates(variant).items()
        ]
        for index, score in sorted(scores, key=lambda pair: (-pair[1], pair[0])):
            if score >= HIT_SCORE:
                listed, entry = self._listed_names[index], self._listed_names[index].entry
                match = SanctionsMatch(name, entry.number, listed.name, entry.programs, int(score))
                best_matches.setdefault(entry.number, match)
        return list(best_matches.values())

    def _score_candidates(self, query_words: Sequence[str]) -> dict[int, float]:
        """Return the score of each candidate for `query_words`, by index of listed name."""
        similarities = [self._find_similar_cached(word) for word in query_words]
        shared_word_counts: Counter[int] = Counter()
        for similarity in similarities:
            shared_word_counts.update(
                {index for word in similarity for index in self._indexes_by_word[word]}
            )
        min_shared_count = min(2, len(query_words))
        scores = {
            index: _compute_score(query_words, similarities, self._listed_names[index])
            for index, count in shared_word_counts.items()
            if count >= min_shared_count
        }
        for offset in range(len(query_words)):  # Abdulrahman is Abdul Rahman.
            scores |= dict.fromkeys(
                self._indexes_by_joined_name.get(
                    "".join([*query_words[offset:], *query_words[:offset]]), ()
                ),
                100,
            )
        return scores

    def _find_similar_words(self, word: str) -> dict[str, float]:
        """Return the score of each listed word that reaches `_MIN_WORD_SCORE` against `word`."""
        results = process.extract(
            word, self._vocabulary, scorer=fuzz.ratio, score_cutoff=_MIN_WORD_SCORE, limit=None
        )
        return {similar_word: score for similar_word, score, _ in results}


def _compute_score(
    query_words: Sequence[str], similarities: Sequence[Mapping[str, float]], listed: _ListedName
) -> float:
    """Return the percentage of both names' letters that match, from 0 to 100."""
    listed_words = listed.words
    pairs = [
        (similarity[word], query_index, listed_index)
        for query_index, similarity in enumerate(similarities)
        for listed_index, word in enumerate(listed_words)
        if word in similarity
    ]
    paired: dict[int, int] = {}
    weighted_score, letter_count = 0.0, 0
    for score, query_index, listed_index in sorted(pairs, key=lambda pair: (-pair[0], pair[2])):
        if listed_index not in paired and query_index not in paired.values():
            paired[listed_index] = query_index
            size = len(query_words[query_index]) + len(listed_words[listed_index])
            weighted_score, letter_count = weighted_score + score * size, letter_count + size
    base_score = weighted_score / sum(map(len, (*query_words, *listed_words)))
    added_count = _count_unpaired(query_words, paired.values())
    dropped_count = _count_unpaired(listed_words, paired)
    cost = _get_mismatch_cost(listed, paired.keys(), added_count, dropped_count)
    return base_score if cost is None else max(base_score, weighted_score / letter_count - cost)


def _get_mismatch_cost(
    listed: _ListedName, paired_indexes: Set[int], added_count: int, dropped_count: int
) -> int | None:
    """Return the points that the unpaired words cost, or None if they count letter by letter."""
    if not listed.primary_indexes:
        has_one_extra_word = (added_count, dropped_count) == (1, 0)
        # Vessels and people's nicknames are often a pair of common given names.
        if listed.entry.kind != "organisation" or not has_one_extra_word or len(paired_indexes) < 2:
            return None
    elif not paired_indexes >= set(listed.primary_indexes):
        return None
    elif not (added_count and dropped_count):
        return _OMISSION_COST
    elif added_count > 1:
        return None
    # Two words are weak evidence beside a word that contradicts them, so they must be exact.
    return _OMISSION_COST if len(paired_indexes) > 2 else 100 - HIT_SCORE


def _count_unpaired(name: Sequence[str], paired_indexes: Container[int]) -> int:
    """Count the words of `name` outside `paired_indexes`, except initials and particles."""
    return sum(
        index not in paired_indexes and len(word) > 1 and word not in _PARTICLES
        for index, word in enumerate(name)
    )
