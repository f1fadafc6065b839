"""A client's calls to a running master."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import msgspec

from newt_yarn.protocol import CANCEL, WATCH, tls
from newt_yarn.protocol.control_pb2 import Empty, Update, WatchRequest
from newt_yarn.protocol.tls import grpc
from newt_yarn.report import Report

_ANSWER_S = 5.0
_SILENCE_S = 12.0


class RemoteMaster:
    """A master that does not answer is not an error here: the job directory and the launcher know why."""

    def __init__(self, pem: bytes, generation: int, address: str) -> None:
        self.generation = generation
        self._credentials = tls.Credentials(pem)
        self._address = address

    def status(self) -> Report | None:
        with suppress(grpc.RpcError):
            for update in self._watch(WatchRequest(status_only=True), _ANSWER_S):
                return msgspec.json.decode(update.status, type=Report)
        return None

    def watch(self, seen: int) -> Iterator[Update]:
        with suppress(grpc.RpcError):
            yield from self._watch(WatchRequest(seen=seen), None)

    def cancel(self) -> bool:
        with suppress(grpc.RpcError), self._channel() as channel:
            channel.unary_unary(CANCEL, Empty.SerializeToString, Empty.FromString)(Empty(), timeout=_ANSWER_S)
            return True
        return False

    def _watch(self, request: WatchRequest, timeout_s: float | None) -> Iterator[Update]:
        with self._channel() as channel:
            call: Any = channel.unary_stream(WATCH, WatchRequest.SerializeToString, Update.FromString)
            yield from call(request, timeout=timeout_s)

    def _channel(self) -> grpc.Channel:
        return grpc.secure_channel(self._address, self._credentials.for_channel(), tls.channel_options(_SILENCE_S))
