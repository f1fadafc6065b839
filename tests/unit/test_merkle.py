import hashlib

import pytest

from newt_yarn.mapreduce import merkle


def digests_of(count):
    return [hashlib.sha256(b"%d" % number).digest() for number in range(count)]


@pytest.mark.parametrize("count", [1, 2, 3, 7, 8, 9])
def test_a_proof_holds_for_its_own_partition_and_digest_only(count):
    digests = digests_of(count)
    nodes = merkle.tree(digests)
    for partition in range(count):
        path = merkle.proof(nodes.__getitem__, count, partition)
        assert len(path) == merkle.DIGEST_BYTES * (count - 1).bit_length()
        proven = [
            (place, digest)
            for place in range(count)
            for digest in digests
            if merkle.is_proven(nodes[1], count, place, digest, path)
        ]
        assert proven == [(partition, digests[partition])]


def test_a_changed_or_shortened_proof_fails():
    digests = digests_of(5)
    nodes = merkle.tree(digests)
    path = merkle.proof(nodes.__getitem__, 5, 3)
    for at in range(len(path)):
        for bad in (path[:at], path[:at] + bytes([path[at] ^ 1]) + path[at + 1 :]):
            assert not merkle.is_proven(nodes[1], 5, 3, digests[3], bad)


def test_an_inner_node_cannot_pass_for_a_partition():
    nodes = merkle.tree(digests_of(4))
    assert not merkle.is_proven(nodes[1], 2, 0, nodes[2], nodes[3])
    assert not merkle.is_proven(nodes[1], 2, 0, nodes[4] + nodes[5], nodes[3])


def test_the_root_covers_order_and_number():
    a, b, c = digests_of(3)
    lists = [[a, b, c], [b, a, c], [a, b], [a, b, c, c], [a, b, c, bytes(32)]]
    assert len({merkle.tree(digests)[1] for digests in lists}) == len(lists)
