import json
from base64 import b64decode
from hashlib import sha256

from counterfoil.audit import merkle

LEAVES = [sha256(bytes([0, n])).digest() for n in range(40)]


def compute_reference_root(leaves):
    """Compute the root of `leaves` as section 2.1 of RFC 6962 defines it."""
    if len(leaves) == 1:
        return leaves[0]
    k = max(2**n for n in range(8) if 2**n < len(leaves))
    return sha256(
        b"\x01" + compute_reference_root(leaves[:k]) + compute_reference_root(leaves[k:])
    ).digest()


def load_cases(path):
    cases = [json.loads(line) for line in path.read_text().splitlines()]
    assert len(cases) == 98
    return [(case, [b64decode(digest) for digest in case["proof"] or []]) for case in cases]


def test_published_inclusion_cases(public_data):
    for case, proof in load_cases(public_data / "merkle" / "inclusion.jsonl"):
        root, leaf = b64decode(case["root"] or ""), b64decode(case["leafHash"] or "")
        is_valid = merkle.verify_inclusion(root, case["treeSize"], case["leafIdx"], leaf, proof)
        assert is_valid != case["wantErr"], case


def test_published_consistency_cases(public_data):
    for case, proof in load_cases(public_data / "merkle" / "consistency.jsonl"):
        old, new = b64decode(case["root1"] or ""), b64decode(case["root2"] or "")
        is_valid = merkle.verify_consistency(new, case["size2"], old, case["size1"], proof)
        assert is_valid != case["wantErr"], case


def test_root_is_independent_of_the_batch_size():
    for batch_size in (1, 3, 7, 16, 40):
        frontier = merkle.Frontier()
        assert frontier.compute_root() == sha256().digest()
        for start in range(0, 40, batch_size):
            frontier.extend(LEAVES[start : start + batch_size])
            assert frontier.compute_root() == compute_reference_root(LEAVES[: start + batch_size])


def test_an_odd_last_leaf_is_not_repeated():
    assert merkle.compute_root(LEAVES[:3]) != merkle.compute_root([*LEAVES[:3], LEAVES[2]])


def test_paths_are_those_of_the_example_in_the_rfc():
    a_b, c, d, g_h, e_f = range(2), range(2, 3), range(3, 4), range(4), range(4, 6)
    assert merkle.get_inclusion_path(3, 7) == [c, a_b, range(4, 7)]
    assert merkle.get_consistency_path(3, 7) == [c, d, a_b, range(4, 7)]
    assert merkle.get_consistency_path(4, 7) == [range(4, 7)]
    assert merkle.get_consistency_path(6, 7) == [e_f, range(6, 7), g_h]


def test_proof_verifies_only_for_its_own_leaf_and_root():
    nodes = merkle.build_nodes(LEAVES)
    for size in range(1, 34):
        root = compute_reference_root(LEAVES[:size])
        for n in range(size):
            proof = merkle.build_proof(merkle.get_inclusion_path(n, size), nodes)
            assert merkle.verify_inclusion(root, size, n, LEAVES[n], proof)
            assert not merkle.verify_inclusion(root, size, n, LEAVES[n + 1], proof)
            proof = merkle.build_proof(merkle.get_consistency_path(n + 1, size), nodes)
            assert merkle.verify_consistency(
                root, size, compute_reference_root(LEAVES[: n + 1]), n + 1, proof
            )
            assert not merkle.verify_consistency(
                root, size, compute_reference_root(LEAVES[1 : n + 2]), n + 1, proof
            )
