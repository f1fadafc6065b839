import getpass
import gzip

from newt_yarn.storage import locate
from tests.reading import write
from tests.support import newt


def test_bare_paths_are_on_hdfs(yarn, tmp_path):
    home = f"hdfs:///user/{getpass.getuser()}/_streaming"
    folder = locate(f"{home}/100%41 [é]", yarn.confs[0])
    folder.mkdir(parents=True)
    for name, data in {"a+b.txt": b"one\r\ntwo", "c=$d.gz": gzip.compress(b"three\n"), "_SUCCESS": b"no"}.items():
        (folder / name).create([data])
    script = write(tmp_path / "tag.sh", '#!/bin/sh\nwhile read -r l; do echo "$l\t$mapreduce_map_input_file"; done\n')
    paths = ["-input", "_streaming/100%41 [é]/*", "-output", "_streaming/out"]
    newt("streaming", *paths, "-mapper", "tag.sh", "-file", script, "--on", yarn.on, "--split-size", 4, "--workers", 2)
    assert (folder.parent / "out" / "part-00000").read().decode().splitlines() == [
        f"one\t{home}/100%41 [é]/a+b.txt",
        f"three\t{home}/100%41 [é]/c=$d.gz",
        f"two\t{home}/100%41 [é]/a+b.txt",
    ]
