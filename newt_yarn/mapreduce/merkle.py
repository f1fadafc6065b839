"""One digest over a map's partitions, against which a reducer can check its own partition alone."""

import hashlib
from collections.abc import Callable, Sequence

DIGEST_BYTES = 32


def _parent(left: bytes, right: bytes) -> bytes:
    return hashlib.sha256(b"\x01" + left + right).digest()


def _leaf(digest: bytes) -> bytes:
    return hashlib.sha256(b"\x00" + digest).digest()


def _width(count: int) -> int:
    return 1 << (count - 1).bit_length()


def tree(digests: Sequence[bytes]) -> list[bytes]:
    """The nodes, as a heap: the root is node 1, and node i has the children 2i and 2i + 1."""
    width = _width(len(digests))
    nodes = [bytes(DIGEST_BYTES)] * (2 * width)
    nodes[width : width + len(digests)] = map(_leaf, digests)
    for index in reversed(range(1, width)):
        nodes[index] = _parent(nodes[2 * index], nodes[2 * index + 1])
    return nodes


def proof(node: Callable[[int], bytes], count: int, partition: int) -> bytes:
    position = _width(count) + partition
    return b"".join(node((position >> level) ^ 1) for level in range(position.bit_length() - 1))


def is_proven(root: bytes, count: int, partition: int, digest: bytes, path: bytes) -> bool:
    position, node = _width(count) + partition, _leaf(digest)
    for level in range(position.bit_length() - 1):
        sibling = path[level * DIGEST_BYTES : (level + 1) * DIGEST_BYTES]
        node = _parent(sibling, node) if (position >> level) & 1 else _parent(node, sibling)
    return node == root
