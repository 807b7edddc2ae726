import json
import math
import sqlite3
import tarfile
from base64 import b64decode
from hashlib import sha256

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fpin_core.ledger import merkle
from fpin_core.ledger.log import Log
from fpin_core.ledger.migrations import migrate
from fpin_core.ledger.signing import Signer

from support import PROJECT

VECTORS = PROJECT.parent / "shared/data/merkle-vectors.tar.xz"  # from transparency-dev/merkle
LEAVES = [merkle.leaf_hash(bytes([n])) for n in range(140)]


def by_the_rfc(leaves):
    if len(leaves) == 1:
        return leaves[0]
    half = 2 ** math.ceil(math.log2(len(leaves)) - 1)
    return sha256(b"\1" + by_the_rfc(leaves[:half]) + by_the_rfc(leaves[half:])).digest()


def known(start, level):
    return by_the_rfc(LEAVES[start : start + 2**level])


@given(st.integers(1, len(LEAVES)).flatmap(lambda n: st.tuples(st.integers(1, n), st.just(n))))
def test_roots_are_the_rfcs_and_only_true_proofs_pass(sizes):
    earlier, size = sizes
    tree, was, top = merkle.Frontier(known, earlier), *(by_the_rfc(LEAVES[:n]) for n in sizes)
    for leaf in LEAVES[earlier:size]:
        tree.add(leaf)
    assert tree.root() == merkle.root(known, 0, size) == top
    place, other = earlier - 1, merkle.leaf_hash(b"other")
    path, growth = merkle.inclusion(known, place, size), merkle.consistency(known, earlier, size)
    assert merkle.is_included(LEAVES[place], place, size, top, path)
    assert not merkle.is_included(other, place, size, top, path)
    assert merkle.has_grown(earlier, was, size, top, growth)
    assert not merkle.has_grown(earlier, by_the_rfc([other, *LEAVES[1:earlier]]), size, top, growth)


@pytest.mark.skipif(not VECTORS.exists(), reason="the public vectors are not part of the project")
def test_the_public_vectors_pass():
    with tarfile.open(VECTORS) as archive:
        files = [each for each in archive if each.name.endswith(".json")]
        cases = {each.name: json.load(archive.extractfile(each)) for each in files}
    assert len(cases) == 196
    for name, case in cases.items():
        hashes = {
            key: b64decode(case[key] or "")
            for key in case
            if key[:4] in ("root", "leaf") and key != "leafIdx"
        }
        path = [b64decode(each) for each in case["proof"] or ()]
        if "leafIdx" in case:
            tree = case["leafIdx"], case["treeSize"], hashes["root"]
            passes = merkle.is_included(hashes["leafHash"], *tree, path)
        else:
            trees = case["size1"], hashes["root1"], case["size2"], hashes["root2"]
            passes = merkle.has_grown(*trees, path)
        assert passes != case["wantErr"], name


@pytest.mark.parametrize("bits", [7, 14])
def test_a_proof_and_the_work_of_a_commit_grow_with_the_logarithm(bits):
    """One short of a power of two is the worst size. Work is counted in SQLite's instructions."""
    migrate(db := sqlite3.connect(":memory:"))
    log, signer, size, work = Log(db), Signer.seeded("run", 0), 2**bits - 1, []
    rows = [("awards", (n, "a", 1, 1, 0)) for n in range(size + 1)]
    log.append(rows[:-1], signer)
    db.set_progress_handler(lambda: work.append(1), 1)
    proof, growth = log.proof(rows[5], size), log.growth(3, size)
    assert proof.leads_to(log.checkpoint())
    log.append(rows[-1:], signer)
    assert len(proof.path) <= bits
    assert len(growth) <= bits + 1
    assert len(work) < 300 + 60 * bits
