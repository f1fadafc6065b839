import shlex

from tests.reading import write
from tests.support import newt, newt_json

MAPPER = """\
#!/usr/bin/env python
import sys
stop = open("stop.txt").read().split()
for line in sys.stdin:
    print("reporter:counter:input,lines,1", file=sys.stderr)
    for word in line.strip().split(","):
        if word not in stop:
            print(word)
"""


def test_a_hadoop_command_line(tmp_path):
    write(tmp_path / "in" / "a.csv", "b,a,the\na,é\n")
    write(tmp_path / "scripts" / "map.py", MAPPER)
    write(tmp_path / "v2.txt", "the")
    line = """-D mapred.reduce.tasks=1 -files v2.txt#stop.txt -input in -output out -file scripts/map.py -mapper map.py
        -reducer 'uniq -c | awk -v OFS="$SEP" "{print \\$2, \\$1}"' -cmdenv 'SEP=\t' --split-size 8"""
    report = newt_json("streaming", *shlex.split(line), cwd=tmp_path)
    assert (report["tasks"], report["counters"]) == (3, {"input.lines": 2})
    assert (tmp_path / "out" / "part-00000").read_text() == "a\t2\nb\t1\né\t1\n"


def test_a_failing_command_leaves_no_output(tmp_path):
    write(tmp_path / "in", "a\n")
    line = "-input in -output out -mapper cat -reducer 'echo out of ideas >&2; exit 7'"
    message = newt("streaming", *shlex.split(line), cwd=tmp_path, status=1).stderr
    assert "exited with status 7. Its last lines on standard error:\n  out of ideas" in message
    assert not (tmp_path / "out").exists()
