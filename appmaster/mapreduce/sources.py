"""Every choice of where to read a map's output, in order. Each worker's process is sent each entry once."""

from collections.abc import Iterator

from newt_yarn.protocol.control_pb2 import Command, MapSource, Sources

_PAGE = 500


class SourceLog:
    """All workers share the full pages. With a copy each, their queues would hold maps times workers entries."""

    def __init__(self) -> None:
        self._pages: list[Command] = []
        self._length = 0

    def __len__(self) -> int:
        return self._length

    def add(self, source: MapSource) -> None:
        if self._length % _PAGE == 0:
            self._pages.append(Command())
        self._pages[-1].sources.sources.append(source)
        self._length += 1

    def since(self, start: int) -> Iterator[Command]:
        """The commands have no epoch: the stream's order already ties them to the worker's present process."""
        first, skipped = divmod(start, _PAGE)
        for page in self._pages[first:]:
            entries = page.sources.sources
            if len(entries) > skipped:
                yield page if len(entries) - skipped == _PAGE else Command(sources=Sources(sources=entries[skipped:]))
            skipped = 0
