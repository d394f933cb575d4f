"""The Merkle tree over an attestation's records, split into chunks; a proof needs only one."""

from bisect import bisect_right
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from hashlib import blake2b, sha256

import msgspec
from msgspec import Struct

from counterfoil.audit import merkle
from counterfoil.audit.record import hash_record
from counterfoil.features.attestations.domain.revenue import Revenue

CHUNK_LEAVES = 256
"""A power of two, so that each chunk is a subtree and the chunk roots yield the overall root."""
_SALT_BYTES = 16

_encode = msgspec.json.Encoder().encode


class Leaf(Revenue, forbid_unknown_fields=True):
    salt: str


class Disclosure(Struct, frozen=True, gc=False, omit_defaults=True, forbid_unknown_fields=True):
    index: int
    leaf: str
    """The exact text that was hashed."""
    proof: tuple[bytes, ...] = ()


read_leaf = msgspec.json.Decoder(Leaf).decode


class TreeIndex(Struct, frozen=True):
    """Each chunk's root and first salt. `seed` derives all salts, so it is never disclosed."""

    seed: bytes
    first_salts: list[str]
    sheet_roots: list[bytes]

    @property
    def root(self) -> bytes:
        return merkle.compute_root(self.sheet_roots)

    def find_chunk_index(self, record_id: str) -> int:
        """Return the index of the only chunk that can contain `record_id`."""
        (salt,) = _derive_salts(self.seed, [record_id])
        return max(bisect_right(self.first_salts, salt) - 1, 0)


def build_revenue_tree(
    records: Sequence[Revenue], compute_mac: Callable[[bytes], bytes]
) -> tuple[TreeIndex, list[bytes]]:
    """Build the tree over `records`; return its index and its chunks, with one leaf per line.

    `compute_mac` is a keyed hash. The seed depends on all records, so two versions share no
    hash, and leaves are sorted by salt, so a leaf's index reveals nothing.
    """
    encoded_records = [_encode(record) for record in records]
    seed = compute_mac(sha256(b"".join(sorted(encoded_records))).digest())
    records_by_salt = dict(
        zip(_derive_salts(seed, (record.id for record in records)), encoded_records, strict=True)
    )
    assert len(records_by_salt) == len(records), "ids are unique"
    salts, chunks, roots = sorted(records_by_salt), [], []
    for start_index in range(0, len(salts), CHUNK_LEAVES):
        lines = [
            b'%b,"salt":"%b"}' % (records_by_salt[salt][:-1], salt.encode())
            for salt in salts[start_index : start_index + CHUNK_LEAVES]
        ]
        roots.append(merkle.compute_root([hash_record(line) for line in lines]))
        chunks.append(b"\n".join(lines))
    return TreeIndex(seed, salts[::CHUNK_LEAVES], roots), chunks


def disclose_records(
    tree_index: TreeIndex, chunks: Mapping[int, bytes], record_ids: Collection[str]
) -> dict[str, Disclosure]:
    """Return a disclosure with a proof for each of `record_ids` that is in `chunks`."""
    upper_nodes, disclosures = merkle.build_nodes(tree_index.sheet_roots), {}
    for chunk_index, chunk in chunks.items():
        lines = chunk.split(b"\n")
        chunk_nodes = merkle.build_nodes([hash_record(line) for line in lines])
        upper_proof = merkle.build_proof(
            merkle.get_inclusion_path(chunk_index, len(tree_index.sheet_roots)), upper_nodes
        )
        for leaf_index, line in enumerate(lines):
            if (record_id := read_leaf(line).id) in record_ids:
                proof = (
                    *merkle.build_proof(
                        merkle.get_inclusion_path(leaf_index, len(lines)), chunk_nodes
                    ),
                    *upper_proof,
                )
                disclosures[record_id] = Disclosure(
                    chunk_index * CHUNK_LEAVES + leaf_index, line.decode(), proof
                )
    return disclosures


def disclose_all_records(chunks: Iterable[bytes]) -> Iterator[Disclosure]:
    """Yield every leaf without a proof: the verifier can recompute the root from all leaves."""
    lines = (line for chunk in chunks for line in chunk.decode().split("\n"))
    return (Disclosure(index, line) for index, line in enumerate(lines))


def _derive_salts(seed: bytes, record_ids: Iterable[str]) -> Iterator[str]:
    keyed_hasher = blake2b(key=seed, digest_size=_SALT_BYTES)
    for record_id in record_ids:
        hasher = keyed_hasher.copy()
        hasher.update(record_id.encode())
        yield hasher.hexdigest()
