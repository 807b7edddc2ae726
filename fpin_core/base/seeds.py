"""Every random draw comes from (seed, purpose, round, account), never from a shared stream.

So neither the order of work, the engine nor a resume can change one.
"""

from collections.abc import Iterable
from hashlib import blake2b

import numpy as np

from mechanism.arrays import Floats

Seed = int | str


def derive(seed: Seed, purpose: str, round: int = 0, account: str = "") -> int:
    key = f"{seed}\0{purpose}\0{round}\0{account}".encode()
    return int.from_bytes(blake2b(key, digest_size=8).digest()) >> 1


def generator(seed: Seed, purpose: str, round: int = 0, account: str = "") -> np.random.Generator:
    return np.random.default_rng(derive(seed, purpose, round, account))


def uniforms(seed: Seed, purpose: str, round: int, accounts: Iterable[str]) -> Floats:
    """One draw strictly between 0 and 1 per account, the same whoever else is present."""
    draws = [derive(seed, purpose, round, account) >> 11 for account in accounts]
    return (np.array(draws, dtype=np.float64) + 0.5) / 2**52
