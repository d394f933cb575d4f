"""The Merkle tree of RFC 6962, and its proofs. A leaf is given by its hash."""

from collections.abc import Iterable, Mapping, Sequence
from hashlib import sha256
from itertools import count
from typing import NamedTuple, Self

HASH_BYTES = 32

Node = tuple[int, int]
"""A level and an index: the full subtree over 2**level leaves, from leaf index * 2**level."""

Nodes = Mapping[Node, bytes]


class Row(NamedTuple):
    """Adjacent nodes of one level, starting at index `first`."""

    level: int
    first: int
    hashes: Sequence[bytes]


class Frontier:
    """The right edge of a tree: the only nodes needed to append leaves."""

    def __init__(self) -> None:
        self.size = 0
        self._unpaired: dict[int, bytes] = {}

    @classmethod
    def resume(cls, size: int, nodes: Nodes) -> Self:
        """Restore the frontier of a tree of `size` leaves from its stored `nodes`."""
        frontier = cls()
        frontier.size = size
        frontier._unpaired = {node[0]: nodes[node] for node in list_subtrees(range(size))}
        return frontier

    def extend(self, leaves: Sequence[bytes]) -> list[Row]:
        """Append `leaves` and return the nodes that they complete."""
        rows: list[Row] = []
        hashes = leaves
        while hashes:
            level = len(rows)
            rows.append(Row(level, self.size >> level, hashes))
            if level in self._unpaired:
                hashes = [self._unpaired.pop(level), *hashes]
            if len(hashes) % 2:
                self._unpaired[level] = hashes[-1]
            hash_iterator = iter(hashes)
            pairs = zip(hash_iterator, hash_iterator, strict=False)
            hashes = [sha256(b"\x01" + left + right).digest() for left, right in pairs]
        self.size += len(leaves)
        return rows

    def compute_root(self) -> bytes:
        """Return the root hash of the tree of the first `size` leaves."""
        return _combine_subtrees(
            [self._unpaired[level] for level, _ in list_subtrees(range(self.size))]
        )


def build_nodes(leaves: Sequence[bytes]) -> Nodes:
    """Build the tree over `leaves` in memory and return all of its complete nodes."""
    return {
        (row.level, index): digest
        for row in Frontier().extend(leaves)
        for index, digest in zip(count(row.first), row.hashes)
    }


def compute_root(leaves: Sequence[bytes]) -> bytes:
    frontier = Frontier()
    frontier.extend(leaves)
    return frontier.compute_root()


def list_subtrees(span: range) -> list[Node]:
    """Return the perfect subtrees that partition the leaf range `span`, from left to right."""
    nodes, start = [], span.start
    while start < span.stop:
        level = (span.stop - start).bit_length() - 1
        nodes.append((level, start >> level))
        start += 1 << level
    return nodes


def get_inclusion_path(index: int, size: int) -> list[range]:
    """Return the leaf ranges whose hashes prove leaf `index`, ordered from leaf to root."""
    assert 0 <= index < size
    path, span = [], range(size)
    while span.stop - span.start > 1:
        left, right = _split_span(span)
        span, sibling = (left, right) if index in left else (right, left)
        path.append(sibling)
    return path[::-1]


def get_consistency_path(old_size: int, size: int) -> list[range]:
    """Return the leaf ranges whose hashes prove that tree `size` extends tree `old_size`."""
    assert 0 < old_size <= size
    path, span = [], range(size)
    while span.stop > old_size:
        left, right = _split_span(span)
        span, sibling = (left, right) if old_size <= left.stop else (right, left)
        path.append(sibling)
    if span.start:  # Otherwise it is the old root, which the verifier has.
        path.append(span)
    return path[::-1]


def get_required_nodes(path: Iterable[range]) -> set[Node]:
    """Return the nodes that the proof of `path` reads, so that they can be prefetched."""
    return {node for span in path for node in list_subtrees(span)}


def build_proof(path: Iterable[range], nodes: Nodes) -> list[bytes]:
    """Return the hash of each leaf range in `path`, computed from `nodes`."""
    return [_combine_subtrees([nodes[node] for node in list_subtrees(span)]) for span in path]


def verify_inclusion(
    root: bytes, size: int, index: int, leaf: bytes, proof: Sequence[bytes]
) -> bool:
    """Return True if `proof` shows `leaf` at `index` in the tree with `root` and `size`."""
    if not 0 <= index < size or len(leaf) != HASH_BYTES:
        return False
    path = get_inclusion_path(index, size)
    if not _is_well_formed_proof(path, proof):
        return False
    for span, sibling in zip(path, proof, strict=True):
        leaf = (
            _hash_children(sibling, leaf) if span.start < index else _hash_children(leaf, sibling)
        )
    return leaf == root


def verify_consistency(
    root: bytes, size: int, old_root: bytes, old_size: int, proof: Sequence[bytes]
) -> bool:
    """Return True if `proof` shows that the tree with `root` extends the one with `old_root`."""
    if not 0 < old_size <= size:
        return False
    path = get_consistency_path(old_size, size)
    if not _is_well_formed_proof(path, proof):
        return False
    steps = list(zip(path, proof, strict=True))
    old = new = steps.pop(0)[1] if path and path[0].stop == old_size else old_root
    for span, sibling in steps:
        if span.start < old_size:
            old, new = _hash_children(sibling, old), _hash_children(sibling, new)
        else:
            new = _hash_children(new, sibling)
    return (old, new) == (old_root, root)


def _is_well_formed_proof(path: Sequence[range], proof: Sequence[bytes]) -> bool:
    return len(proof) == len(path) and all(len(digest) == HASH_BYTES for digest in proof)


def _split_span(span: range) -> tuple[range, range]:
    """Split `span` at the largest power of two below its length."""
    middle = span.start + (1 << (span.stop - span.start - 1).bit_length() - 1)
    return range(span.start, middle), range(middle, span.stop)


def _combine_subtrees(subtrees: Sequence[bytes]) -> bytes:
    """Fold the hashes of adjacent `subtrees`, from the right, into one root hash."""
    if not subtrees:
        return sha256().digest()
    root = subtrees[-1]
    for left in reversed(subtrees[:-1]):
        root = _hash_children(left, root)
    return root


def _hash_children(left: bytes, right: bytes) -> bytes:
    return sha256(b"\x01" + left + right).digest()
