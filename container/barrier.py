"""The barrier between supersteps, written once for every transport.

Invariants:

- Ranks exchange one frame along each dimension of a hypercube, so a barrier costs each about log p
  messages. Flags, reductions, broadcasts and small parcels ride in those frames.
- For a large parcel only a notice rides. The parcel follows on a direct link after the last round,
  so on every link the order of frames is known to both ends.
- Partners fold the lower ranks' partial with the higher ranks', so the order of folding depends on
  the number of ranks alone, and all ranks get the same bits.
"""

import pickle
from collections.abc import Generator
from operator import itemgetter
from typing import Any

from newt_yarn.bsp import topology
from newt_yarn.bsp.comm import Batch, Comm
from newt_yarn.bsp.reductions import Partial, fold
from newt_yarn.errors import ProgramError

from .frames import Framer
from .transports import Transport

_RIDING_BYTES = 16 << 10

Rider = tuple[int, int, bytes | str]
"""Receiver, sender, and a pickled parcel or the address to fetch a large one from."""

_DELIVERY_ORDER = itemgetter(0, 1)


class Barrier:
    def __init__(self, comm: Comm, transport: Transport) -> None:
        self._comm = comm
        self._transport = transport
        self._framer = Framer(transport)
        comm._allocate = transport.allocate
        self._partners = topology.partners(comm.rank, comm.size)
        self.flags = 0
        """The union of all ranks' flags at the last crossing."""

    def cross(self, flags: int, label: str | None, finishing: bool) -> Generator[int, None, None]:
        """Delivers what the step at `label` sent and reduced. A rank that has finished has no label.

        It yields a peer before each receive, so that one thread can drive many ranks.
        """
        comm, framer = self._comm, self._framer
        rank, superstep, terms = comm.rank, comm.superstep, comm._terms
        partial: Partial | None = (rank, label, terms) if label and (terms or not finishing) else None
        inbox: list[Batch] = []
        riders: list[Rider] = []
        direct = self._sort_parcels(label, inbox, riders) if comm._addressed else ()
        broadcast = comm._broadcast
        host, guest, cube = self._partners

        if host is not None:
            framer.send(host, *framer.pack((flags, partial, riders, broadcast)))
            yield host
            flags, partial, riders, broadcast = framer.receive(host)
        if guest is not None:
            yield guest
            their_flags, theirs, arrived, heard = framer.receive(guest)
            flags, partial = flags | their_flags, fold(partial, theirs, superstep)
            riders, broadcast = riders + arrived, broadcast + heard
        for peer in cube:
            leaving = riders
            if riders:
                leaving, riders = _split(riders, rank, rank ^ peer)
            framer.send(peer, *framer.pack((flags, partial, leaving, broadcast)))
            yield peer
            their_flags, theirs, arrived, heard = framer.receive(peer)
            flags |= their_flags
            partial = fold(partial, theirs, superstep) if rank < peer else fold(theirs, partial, superstep)
            if arrived or heard:
                riders, broadcast = riders + arrived, broadcast + heard
        if guest is not None:
            leaving, riders = _split(riders, rank, rank ^ guest)
            framer.send(guest, *framer.pack((flags, partial, leaving, broadcast)))

        for peer, head, large in direct:
            framer.send(peer, head, large)
        for _, sender, parcel in riders:
            if isinstance(parcel, str):
                self._transport.introduce(sender, parcel)
        for _, sender, parcel in sorted(riders, key=_DELIVERY_ORDER) if riders else ():
            if isinstance(parcel, str):
                yield sender
            their_label, batches = framer.receive(sender) if isinstance(parcel, str) else pickle.loads(parcel)
            if label is None:
                raise ProgramError(
                    f"rank {sender} at label {their_label!r} in superstep {superstep} "
                    f"sent to rank {rank}, which had finished"
                )
            inbox += batches
        self._transport.flush()

        if broadcast:
            inbox += broadcast
            comm._broadcast = []
        if len(inbox) > 1:
            inbox.sort(key=_DELIVERY_ORDER)
        comm._inbox, comm._opened = inbox, None
        comm._reduced, comm._terms = partial[2] if partial else {}, {}
        comm.superstep = superstep + 1
        self.flags = flags

    def _sort_parcels(self, label: str | None, inbox: list[Batch], riders: list[Rider]) -> list[Any]:
        """Puts each parcel in the own inbox or among the riders, and returns the large ones."""
        comm = self._comm
        direct = []
        for to, batches in comm._addressed.items():
            if to == comm.rank:
                inbox += batches
                continue
            head, large = self._framer.pack((label, batches))
            if large or len(head) > _RIDING_BYTES:
                direct.append((to, head, large))
                riders.append((to, comm.rank, self._transport.address))
            else:
                riders.append((to, comm.rank, head))
        comm._addressed, comm._open = {}, {}
        return direct


def _split(riders: list[Rider], rank: int, bit: int) -> tuple[list[Rider], list[Rider]]:
    """The riders whose receiver differs from this rank in `bit`, and the others."""
    leaving: list[Rider] = []
    staying: list[Rider] = []
    for rider in riders:
        (leaving if (rider[0] ^ rank) & bit else staying).append(rider)
    return leaving, staying
