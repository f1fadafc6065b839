"""Whatever comes from another cloud or from storage is taken as it was written, or refused with a known error."""

import random
import struct
import tracemalloc
from collections import Counter
from typing import Any

import pytest
from google.protobuf.message import DecodeError

from newt_yarn.appmaster.voting.voter import Heard, Seat, Shun, Voter
from newt_yarn.errors import InputError, IntegrityError
from newt_yarn.protocol.control_pb2 import Blob
from newt_yarn.protocol.voting_pb2 import Beacon, Bundle, News, Saved, Vote
from newt_yarn.storage import blobs, documents
from newt_yarn.storage.jobdir import JobDir
from newt_yarn.voting import stored
from newt_yarn.voting.course import phases_of
from newt_yarn.voting.keys import BEACON, VOTE
from newt_yarn.voting.ledger import Ledger, bundle_of
from tests.simulation.disk import Disk
from tests.simulation.world import World
from tests.votes import Federation, outcome

EXTREMES = [b"\x00" * 8, b"\xff" * 8, b"\xff" * 9 + b"\x01", b"\xff\xff\xff\x7f", b"\x0b" * 300, b"[" * 300]


def mutants(data, count=1500):
    rng = random.Random(len(data))
    for _ in range(count):
        changed = data
        for _ in range(rng.choice([1, 1, 1, 3])):
            at = rng.randrange(len(changed) + 1)
            new = rng.choice(
                [b"", rng.randbytes(1), rng.randbytes(1), rng.choice(EXTREMES), data[rng.randint(0, at) : at]]
            )
            changed = changed[:at] + new + changed[at + rng.choice([0, 1, len(new), len(new), len(data)]) :]
        yield changed


def stored_as(data, path="/file"):
    place = Disk(World(0), "disk").path(path)
    place.parent.mkdir(parents=True)
    place.create([data])
    return place


def after_hearing(federation, keyring, news):
    """A master that has heard this from cloud 1 and run on for a long time, and whether it shunned that cloud."""
    commands = []
    ledger = Ledger(federation.quorum, keyring, 2, 1)
    voter = Voter(Seat(0, 1, 1, keyring, 10), phases_of([("map", 1), ("reduce", 1)]), ledger, id, commands, 1.0)
    voter.begin()
    voter.react(Heard((1, 1), news.beacons, news.bundles), 2.0)
    assert voter.failure() is None
    voter.cast(0, b"", 0, "a", outcome("right"), 1, "")
    for now in (100.0, 1000.0):
        voter.tick(now, busy=False)
    assert "undecided" in str(voter.failure())
    assert voter.report()["disputes"] == 0
    return voter, Shun(1) in commands


def test_news_that_was_changed_on_the_way_adds_nothing_that_was_not_signed():
    three = Federation(1, 1)
    keyring, vote = three.keyring(0), three.signed(2, "wrong")
    beacon = three.keyring(2).sign(BEACON, Beacon(launch=1, address="a:1").SerializeToString())
    seen = Counter()
    for data in mutants(News(beacons=[beacon], bundles=[Bundle(votes=[vote])]).SerializeToString()):
        try:
            voter, shunned = after_hearing(three, keyring, News.FromString(data))
        except DecodeError:
            continue
        seen[shunned] += 1
        kept = [signed for ballots, _ in voter.ledger.log for signed in bundle_of(ballots).votes]
        assert all(signed.cloud == 0 or signed == vote for signed in kept)
        assert [peer.signed for peer in voter.peers.known.values()] in ([None, None], [None, beacon])
    assert min(seen[True], seen[False]) > 50


@pytest.mark.parametrize("kind", [VOTE, BEACON], ids=["vote", "beacon"])
def test_anything_that_a_faulty_cloud_signs_does_no_harm(kind):
    three = Federation(1, 1)
    keyring, liar = three.keyring(0), three.keyring(1)
    vote = Vote(launch=1, attempt=1, host="node:1", outcome=outcome("wrong"), seconds=2.5, detail="text")
    beacon = Beacon(launch=1, counter=1, address="a:1", state=Beacon.RETIRED, reason="text", platform="text")
    seen = Counter()
    for body in mutants((vote if kind == VOTE else beacon).SerializeToString(), 1000):
        signed = liar.sign(kind, body)
        news = News(bundles=[Bundle(votes=[signed])]) if kind == VOTE else News(beacons=[signed])
        seen[after_hearing(three, keyring, news)[1]] += 1
    assert min(seen[True], seen[False]) > 50


def test_an_oversized_beacon_is_refused():
    three = Federation(1, 1)
    signed = three.keyring(1).sign(BEACON, Beacon(launch=1, reason="x" * 10_000).SerializeToString())
    voter, shunned = after_hearing(three, three.keyring(0), News(beacons=[signed]))
    assert shunned
    assert voter.peers.known[1].beacon is None


def test_a_damaged_file_of_votes_gives_only_batches_that_were_written():
    three = Federation(1, 1)
    batches = [Saved(bundles=[Bundle(votes=[three.signed(cloud)])]) for cloud in range(3)]
    counts = set()
    for data in mutants(stored.HEADER + b"".join(map(stored.encode, batches))):
        job_dir = JobDir(stored_as(data, "/job/gen-1/votes/1.votes").parent.parent.parent)
        found = list(stored.batches(job_dir.generation()))
        assert all(batch in batches for batch in found)
        counts.add(len(found))
    assert counts >= {0, 1, 2, 3}


def test_a_blob_is_read_as_written_or_refused():
    framed = blobs.frame([b"first", b"", b"third part"])
    whole = b"".join(framed)
    for data in {whole, *mutants(whole)}:
        # The true length would refuse most of them before the header is looked at.
        blob = Blob(length=len(data), digest=blobs.digest(framed))
        if data == whole:
            assert list(map(bytes, blobs.read(stored_as(data), blob))) == [b"first", b"", b"third part"]
        else:
            with pytest.raises(IntegrityError):
                blobs.read(stored_as(data), blob)


@pytest.mark.parametrize("numbers", [(2**60, 0), (2**27, 0), (1, 2**30), (2, 2**63, 2**63)])
def test_a_blobs_header_cannot_make_its_reader_allocate(numbers):
    data = struct.pack(f"<4sI{len(numbers)}Q", b"NEWT", blobs.FORMAT, *numbers)
    place = stored_as(data)
    tracemalloc.start()
    try:
        for reader in (blobs.read, blobs.peek):
            with pytest.raises(IntegrityError, match="damaged header"):
                reader(place, Blob(length=len(data)))
        assert tracemalloc.get_traced_memory()[1] < 1 << 20
    finally:
        tracemalloc.stop()


def test_a_document_is_read_as_written_or_refused():
    body, refused = {"name": "é", "numbers": [1, 2.5, None], "inner": {"deep": True}}, 0
    for data in mutants(documents.encode(body), 5000):
        try:
            assert documents.decode(data, dict[str, Any], "it") == body
        except (IntegrityError, InputError):
            refused += 1
    assert refused > 2500


def test_a_document_that_is_too_deep_or_too_large_is_refused(monkeypatch):
    deep = b'{"format":1,"digest":"","body":' + b"[" * 10**6 + b"]" * 10**6 + b"}"
    with pytest.raises(IntegrityError, match="damaged"):
        documents.read(stored_as(deep), list)
    monkeypatch.setattr(documents, "LIMIT_BYTES", 1 << 20)
    with pytest.raises(IntegrityError, match="larger than 1 MiB"):
        documents.read(stored_as(deep), list)
