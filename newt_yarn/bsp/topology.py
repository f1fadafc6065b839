"""Who meets whom in a barrier: a hypercube over the largest power of two, and a guest for each rank beyond."""

from typing import NamedTuple


class Partners(NamedTuple):
    host: int | None
    """For a rank outside the cube, the rank that takes part on its behalf."""
    guest: int | None
    cube: tuple[int, ...]
    """One partner for each dimension, lowest first."""

    def all(self) -> list[int]:
        return [peer for peer in (self.host, self.guest, *self.cube) if peer is not None]


def partners(rank: int, size: int) -> Partners:
    dimensions = size.bit_length() - 1
    corners = 1 << dimensions
    if rank >= corners:
        return Partners(rank - corners, None, ())
    guest = rank + corners if rank + corners < size else None
    return Partners(None, guest, tuple(rank ^ (1 << dimension) for dimension in range(dimensions)))
