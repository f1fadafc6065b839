"""Joins the core of a BSP job to its storage."""

import asyncio
import secrets
from collections.abc import Awaitable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from newt_yarn.report import Report

from ..events import Command, Event
from ..roles import Setting
from .recovery import Recovery
from .storage import CheckpointStore


class BspRole:
    def __init__(self, setting: Setting, now: float) -> None:
        self._store = CheckpointStore(setting.generation)
        self._in_order = ThreadPoolExecutor(1)
        self.core = Recovery(setting.job.options, setting.launch, self._store.load(), secrets.token_hex(8), now)

    def handlers(self) -> list[Any]:
        return []

    async def start(self) -> bytes:
        return b""

    def execute(self, command: Command) -> Awaitable[Event | None]:
        return asyncio.wrap_future(self._in_order.submit(self._store.execute, command))

    def report(self, now: float) -> Report:
        return self.core.report(now)

    async def save(self) -> None:
        pass

    async def close(self, finished: bool) -> None:
        await asyncio.to_thread(self._in_order.shutdown)
