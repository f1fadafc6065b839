import shlex

import pytest

from newt_yarn.cli import hadoop_line
from newt_yarn.errors import InputError
from newt_yarn.units import MIB

BASE = "-input in -output out -mapper cat"


def parse(text, **flags):
    words, others = hadoop_line.separate(shlex.split(text))
    job, options = hadoop_line.job_and_options(hadoop_line.parse(words), flags)
    return job, flags | options, others


def test_a_line_as_people_have_it():
    job, options, others = parse(
        "-D mapred.reduce.tasks=7 -Dmapreduce.job.name='My job' -jobconf mapred.job.queue.name=etl "
        "-D mapreduce.map.memory.mb=4096 -D mapred.max.split.size=1000 -D mapred.task.timeout=0 -D my.own=a=b "
        "-files a.py,hdfs:/lib/v2.txt#stop.txt -input a b,c -input 'd/{1,2}' --json -output out -mapper 'a.py -file' "
        "-reducer r.py --combiner=c.py -file r.py c.py -cmdenv 'A=b c' -verbose --workers 3 -background "
        "-inputformat org.apache.hadoop.mapred.TextInputFormat"
    )
    assert (job.mapper, job.reducer, job.combiner) == ("a.py -file", "r.py", "c.py")
    assert (job.env, job.links, job.settings["my.own"]) == ({"A": "b c"}, {"stop.txt": "v2.txt"}, "a=b")
    assert others == ["--json", "--workers", "3", "--detach"]
    assert options == {
        "input": ["a", "b", "c", "d/{1,2}"],
        "output": "out",
        "format": "text",
        "files": ["a.py", "hdfs:///lib/v2.txt", "r.py", "c.py"],
        "reducers": 7,
        "split_size": 1000,
        "memory": 4096 * MIB,
        "name": "My job",
        "queue": "etl",
    }


@pytest.mark.parametrize(
    ("text", "flags", "reducer", "reducers"),
    [
        ("", {}, None, 1),
        ("-reducer wc", {"reducers": 5}, "wc", 5),
        ("-reducer wc -numReduceTasks 2 -D mapreduce.job.reduces=3", {}, "wc", 2),
        ("-reducer wc -combiner wc -D mapreduce.job.reduces=0", {}, None, 0),
        ("-reducer NONE -numReduceTasks 2", {}, None, 0),
        ("-reducer org.apache.hadoop.mapred.lib.IdentityReducer", {}, None, 1),
    ],
)
def test_reducers(text, flags, reducer, reducers):
    job, options, _ = parse(f"{BASE} {text}", **flags)
    assert (job.reducer, job.count_reducers(options["reducers"], 9)) == (reducer, reducers)


def test_bare_paths_are_on_hdfs_on_a_cluster(monkeypatch):
    monkeypatch.setenv("HADOOP_USER_NAME", "ada")
    _, options, _ = parse("-input /a/*,b/,file:/c,hdfs://nn:1/d -output ./out -mapper m.py -file m.py", on="yarn")
    assert options["input"] == ["hdfs:///a/*", "hdfs:///user/ada/b", "file:///c", "hdfs://nn:1/d"]
    assert (options["output"], options["files"]) == ("hdfs:///user/ada/out", ["m.py"])


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("-D mapred.output.compress=true", "mapred.output.compress=true"),
        ("-D textinputformat.record.delimiter=x", "textinputformat.record.delimiter"),
        ("-D mapreduce.job.output.group.comparator.class=X", "group.comparator.class"),
        ("-D stream.map.output=typedbytes", "stream.map.output"),
        ("-D stream.num.map.output.key.field=2", "stream.num.map.output.key.field="),
        ("-D stream.num.map.output.key.fields=0", "stream.num.map.output.key.fields"),
        ("-D stream.map.output.field.separator=", "stream.map.output.field.separator"),
        ("-D mapred.output.key.comparator.class=a.b.Mine", "a.b.Mine"),
        (
            "-D mapred.output.key.comparator.class=KeyFieldBasedComparator -D mapred.text.key.comparator.options=-k1g",
            "-k1g",
        ),
        ("-partitioner a.b.TotalOrderPartitioner", "TotalOrderPartitioner"),
        ("-inputformat SequenceFileInputFormat", "-inputformat"),
        ("-archives a.zip", "-archives"),
        ("-combiner aggregate", "aggregate"),
        ("-reducer org.apache.hadoop.mapred.lib.LongSumReducer", "LongSumReducer"),
        ("-numReduceTasks many", "-numReduceTasks"),
        ("-cmdenv A", "-cmdenv"),
        ("-maper cat", "-maper"),
        ("-reducer", "-reducer needs a value"),
    ],
)
def test_what_is_not_supported_is_refused_by_name(text, named):
    with pytest.raises(InputError, match=named):
        parse(f"{BASE} {text}")


def test_a_program_named_by_its_path_on_the_client_runs_as_shipped(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    job, _, _ = parse(
        f"-input in -output out -file src/m.py -mapper '{tmp_path}/src/m.py src/m.py' -files {tmp_path}/r.py "
        "-reducer ./r.py -combiner /bin/cat -archives hdfs:///v2.zip#lib"
    )
    assert (job.mapper, job.reducer, job.combiner) == ("./m.py src/m.py", "./r.py", "/bin/cat")
    assert job.archives == {"lib": "v2.zip"}


def test_missing_options_are_named():
    with pytest.raises(InputError, match="needs -output and -mapper"):
        parse("-input in")
