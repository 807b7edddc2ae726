"""RFC 9162's Merkle tree, section 2.1: its root, and proofs of inclusion and of consistency."""

from collections.abc import Callable, Sequence
from hashlib import sha256

Subtrees = Callable[[int, int], bytes]  # the hash of the 2**level leaves from a start


def leaf_hash(content: bytes) -> bytes:
    return sha256(b"\0" + content).digest()


def _join(left: bytes, right: bytes) -> bytes:
    return sha256(b"\1" + left + right).digest()


class Frontier:
    """All that appending needs: the root of each whole subtree, the largest first."""

    def __init__(self, known: Subtrees | None = None, size: int = 0) -> None:
        levels = [level for level in reversed(range(size.bit_length())) if size >> level & 1]
        self.size = size
        self._peaks = [known(size >> n + 1 << n + 1, n) for n in levels] if known else []

    def add(self, leaf: bytes) -> list[bytes]:
        """Returns the hashes of the whole subtrees that end with this leaf, from itself up."""
        hashes = [leaf]
        while self.size >> len(hashes) - 1 & 1:
            hashes.append(_join(self._peaks.pop(), hashes[-1]))
        self._peaks.append(hashes[-1])
        self.size += 1
        return hashes

    def root(self) -> bytes:
        found = self._peaks[-1]
        for peak in self._peaks[-2::-1]:
            found = _join(peak, found)
        return found


def root(known: Subtrees, start: int, end: int) -> bytes:
    if (size := end - start) & size - 1 == 0:
        return known(start, size.bit_length() - 1)
    middle = _middle(start, end)
    return _join(root(known, start, middle), root(known, middle, end))


def inclusion(known: Subtrees, place: int, size: int) -> list[bytes]:
    path, start, end = [], 0, size
    while end - start > 1:
        middle = _middle(start, end)
        path.append(root(known, middle, end) if place < middle else root(known, start, middle))
        start, end = (start, middle) if place < middle else (middle, end)
    return path[::-1]


def consistency(known: Subtrees, earlier: int, size: int) -> list[bytes]:
    path, start, end = [], 0, size
    while end != earlier:
        left = earlier <= (middle := _middle(start, end))
        path.append(root(known, middle, end) if left else root(known, start, middle))
        start, end = (start, middle) if left else (middle, end)
    return [root(known, start, end)] * bool(start) + path[::-1]


def is_included(leaf: bytes, place: int, size: int, top: bytes, path: Sequence[bytes]) -> bool:
    if not (0 <= place < size and len(leaf) == 32):
        return False
    found = _climb(place, size - 1, leaf, path)
    return found is not None and found[1] == top


def has_grown(earlier: int, was: bytes, size: int, top: bytes, path: Sequence[bytes]) -> bool:
    """Whether the tree of `size` leaves begins with the `earlier` one, whose root `was`."""
    if not 0 < earlier < size or not path:
        return 0 < earlier == size and was == top and not path
    first, *rest = [was, *path] if earlier & earlier - 1 == 0 else path
    level = (earlier & -earlier).bit_length() - 1
    return _climb(earlier - 1 >> level, size - 1 >> level, first, rest) == (was, top)


def _climb(place: int, last: int, node: bytes, path: Sequence[bytes]) -> tuple[bytes, bytes] | None:
    """The roots of the tree that ends with `node`, and of the whole. None if the path is no fit."""
    so_far = node
    for sibling in path:
        if not last:
            return None
        if place & 1 or place == last:
            so_far, node = _join(sibling, so_far), _join(sibling, node)
            while place and not place & 1:
                place, last = place >> 1, last >> 1
        else:
            node = _join(node, sibling)
        place, last = place >> 1, last >> 1
    return None if last else (so_far, node)


def _middle(start: int, end: int) -> int:
    return start + (1 << (end - start - 1).bit_length() - 1)
