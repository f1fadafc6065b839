"""On a cluster, what a step saves in its working folder is deleted with the container. This says so, once."""

import os
import sys
from contextlib import suppress


class StrayFiles:
    def __init__(self, watch: bool) -> None:
        self._folder = os.getcwd()
        self._known = set(os.listdir(self._folder)) | {"__pycache__"} if watch else None

    def mention(self) -> None:
        with suppress(OSError):
            if (known := self._known) and (new := set(os.listdir(self._folder)) - known):
                self._known = None
                print(
                    f"{min(new)} will be deleted with its container; keep data with comm.emit() or newt.done()",
                    file=sys.stderr,
                )
