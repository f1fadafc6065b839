"""The process manager's side of PMI-1, the protocol by which an MPI library finds its peers.

An agent answers its own rank over a socket pair, and what the ranks publish goes through the master.
So MPI needs no mpiexec, no ssh and no unauthenticated launcher port, and a warm process can join a world.
"""

import asyncio
import itertools
import socket
from collections.abc import Callable, Mapping

from newt_yarn.protocol.control_pb2 import Offered, Report, Start

_FIXED_ANSWERS = {
    "init": "response_to_init pmi_version=1 pmi_subversion=1 rc=0",
    "get_maxes": "maxes kvsname_max=256 keylen_max=64 vallen_max=1024",
    "get_appnum": "appnum appnum=0",
    "finalize": "finalize_ack",
}
_VALUE_CHARACTERS = 1000


class PmiServer:
    def __init__(self) -> None:
        self._own_end, self.rank_end = socket.socketpair()
        self._shared: asyncio.Queue[Mapping[str, str]] = asyncio.Queue()
        self._writer: asyncio.StreamWriter | None = None

    def share(self, entries: Mapping[str, str]) -> None:
        """Ends a PMI barrier, with what all ranks published before it."""
        self._shared.put_nowait(entries)

    async def serve(self, start: Start, world: str, tell: Callable[[Report], None]) -> None:
        reader, self._writer = await asyncio.open_unix_connection(sock=self._own_end.dup())
        known = {"PMI_process_mapping": process_mapping(list(start.machines))}
        published: dict[str, str] = {}
        answers = _FIXED_ANSWERS | {
            "get_my_kvsname": f"my_kvsname kvsname={world}",
            "get_universe_size": f"universe_size size={len(start.machines)}",
        }
        while line := await reader.readline():
            request = dict(word.partition("=")[::2] for word in line.decode().split())
            match request.get("cmd", ""):
                case "put":
                    published[request["key"]] = request["value"]
                    answer = "put_result rc=0 msg=success"
                case "get" if request["key"] in known:
                    answer = f"get_result rc=0 msg=success value={known[request['key']]}"
                case "get":
                    answer = "get_result rc=-1 msg=key_not_found value=unknown"
                case "barrier_in":
                    tell(Report(offered=Offered(entries=published)))
                    published.clear()
                    known.update(await self._shared.get())
                    answer = "barrier_out"
                case other if other in answers:
                    answer = answers[other]
                case _:  # such as abort: the rank exits once the connection is closed
                    break
            self._writer.write(f"cmd={answer}\n".encode())
        self.close()

    def close(self) -> None:
        self._own_end.close()
        if self._writer:
            self._writer.close()


def process_mapping(machines: list[int]) -> str:
    """Which ranks share a machine, as blocks of (first machine, machines, ranks on each)."""
    blocks: list[list[int]] = []
    for machine, ranks in itertools.groupby(machines):
        count = len(list(ranks))
        if blocks and blocks[-1][0] + blocks[-1][1] == machine and blocks[-1][2] == count:
            blocks[-1][1] += 1
        else:
            blocks.append([machine, 1, count])
    mapping = f"(vector,{','.join(f'({first},{span},{count})' for first, span, count in blocks)})"
    # Too irregular to say: a machine for each rank is always right, and costs only shared memory.
    return mapping if len(mapping) <= _VALUE_CHARACTERS else f"(vector,(0,{len(machines)},1))"
