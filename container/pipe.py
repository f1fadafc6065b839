"""The pipe between an agent and a process that it started: protobuf messages, each after its length."""

import asyncio
import socket
import struct
import threading

from google.protobuf.message import Message

from newt_yarn.protocol.control_pb2 import Command, Report

HOST_VARIABLE = "NEWT_HOST"

_LENGTH = struct.Struct("<I")


def framed(message: Message) -> bytes:
    data = message.SerializeToString()
    return _LENGTH.pack(len(data)) + data


async def read_report(reader: asyncio.StreamReader) -> Report | None:
    """The agent's end. None means that the process has closed its own."""
    try:
        (length,) = _LENGTH.unpack(await reader.readexactly(_LENGTH.size))
        return Report.FromString(await reader.readexactly(length))
    except (asyncio.IncompleteReadError, ConnectionError):
        return None


class AgentPipe:
    """The process's end."""

    def __init__(self, descriptor: int) -> None:
        self._socket = socket.socket(fileno=descriptor)
        self._socket.set_inheritable(False)
        self._reader = self._socket.makefile("rb")
        self._sending = threading.Lock()

    def tell(self, report: Report) -> None:
        with self._sending:
            self._socket.sendall(framed(report))

    def hear(self) -> Command | None:
        """None means that the agent has gone."""
        head = self._reader.read(_LENGTH.size)
        return Command.FromString(self._reader.read(_LENGTH.unpack(head)[0])) if head else None
