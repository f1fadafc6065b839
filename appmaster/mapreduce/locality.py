"""Which machines hold each split's blocks. hdfs-native does not say, so WebHDFS is asked. It is only a hint."""

import json
import urllib.parse
import urllib.request
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any

from newt_yarn.mapreduce.plan import Piece, Plan
from newt_yarn.storage import StoredPath, hadoop_conf, is_url

_TIMEOUT_S = 5.0
_HTTP_ADDRESS = "dfs.namenode.http-address"


def hosts_of_splits(plan: Plan, locate: Callable[[str], StoredPath], user: str) -> dict[int, list[str]]:
    addresses = [value for name, value in hadoop_conf.settings(None).items() if name.startswith(_HTTP_ADDRESS)]
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    largest = {task: max(split, key=lambda piece: piece.length) for task, split in enumerate(plan.splits) if split}

    def blocks(source: int) -> list[dict[str, Any]]:
        place = locate(plan.sources[source].name)
        query = urllib.parse.urlencode({"op": "GETFILEBLOCKLOCATIONS", "user.name": user})
        for address in list(addresses) if is_url(str(place)) else ():
            url = f"http://{address}/webhdfs/v1{urllib.parse.quote(place.path)}?{query}"
            try:
                with opener.open(url, timeout=_TIMEOUT_S) as answer:
                    return list(json.load(answer)["BlockLocations"]["BlockLocation"])
            except (OSError, ValueError, KeyError):  # a standby NameNode, or one that wants Kerberos
                with suppress(ValueError):
                    addresses.remove(address)
        return []

    sources = sorted({piece.source for piece in largest.values()})
    with ThreadPoolExecutor(4) as pool:
        found = dict(zip(sources, pool.map(blocks, sources), strict=True))
    return {task: hosts for task, piece in largest.items() if (hosts := _hosts(piece, found[piece.source]))}


def _hosts(piece: Piece, blocks: list[dict[str, Any]]) -> list[str]:
    """Those of the block that holds the middle of the piece. All of a file's blocks but the last are equally long."""
    if not blocks or not blocks[0]["length"]:
        return []
    return list(blocks[min((piece.offset + piece.length // 2) // blocks[0]["length"], len(blocks) - 1)]["hosts"])
