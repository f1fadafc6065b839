import bz2
import gzip
import itertools
import random
import shutil
from collections import Counter
from decimal import Decimal

import pyarrow.parquet
import pytest

from newt_yarn.container.tasks.streaming_keys import sort_key
from newt_yarn.errors import InputError, ProgramError
from newt_yarn.mapreduce.jobs import MapReduce
from newt_yarn.mapreduce.streaming import Streaming
from tests.reading import write
from tests.support import shared_data
from tests.task_driver import drive

WORDS = """awk '{for (i = 1; i <= NF; i++) print $i "\\t1"}'"""
SUM = """awk -F'\\t' '{if (NR > 1 && $1 "" != k) {print k "\\t" n; n = 0} k = $1 ""; n += $2} END {print k "\\t" n}'"""
COMPARATOR = {"mapreduce.job.output.key.comparator.class": "org.apache.hadoop.mapred.lib.KeyFieldBasedComparator"}


@pytest.fixture
def run(tmp_path, monkeypatch, isolated):
    monkeypatch.chdir(tmp_path)
    folders = itertools.count()

    def run(job, data=None, **options):
        if data is not None:
            write(tmp_path / "in" / "text", data)
        return drive(job, options.pop("input", "in"), tmp_path / f"run-{next(folders)}", **options)

    return run


def test_lines_divide_at_the_first_tab_and_nothing_is_stripped(run):
    outcome = run(Streaming("cat", "cat"), b"b\t1\t2\n no tab \n\tlead\r\ntrail\t\n\n\xff\t\\n\na\x01\tx\na\tz\na\ty")
    assert outcome.text() == b"\tlead\n\t\n no tab \t\na\tz\na\ty\na\x01\tx\nb\t1\t2\ntrail\t\n\xff\t\\n\n"
    assert outcome.records()[6] == ("b", "1\t2")


def test_without_a_reducer_it_is_map_only_unless_reducers_are_asked_for(run):
    assert run(Streaming("tr a-z A-Z"), "b\t1\na\t2\n").text() == b"B\t1\nA\t2\n"
    assert run(Streaming("tr a-z A-Z"), reducers=1).text() == b"A\t2\nB\t1\n"
    with pytest.raises(InputError, match="never run its reducer"):
        run(Streaming("cat", "cat"), reducers=0)


@pytest.mark.parametrize("seed", range(4))
def test_word_count_at_random_sizes(run, seed):
    rng = random.Random(seed)
    words = rng.choices(["a", "b", "é", "10", "1e1", "long-word"], k=600)
    text = "".join(word + rng.choice([" ", "\n", "\r\n"]) for word in words)
    options = {"split_size": rng.randint(400, 3000), "reducers": rng.randint(1, 8), "window": 4000}
    records = run(Streaming(WORDS, SUM, rng.choice([SUM, None])), text, **options).records()
    assert sorted(records) == sorted((word, str(count)) for word, count in Counter(words).items())


def test_the_books(run):
    books = shared_data("books")
    expected = Counter(word for path in books.iterdir() for word in path.read_text("utf-8-sig").encode().split())
    counts = run(Streaming(WORDS, SUM, SUM), input=books, reducers=2).records()
    assert {word.encode(): int(count) for word, count in counts} == expected


def test_digests_do_not_depend_on_how_pipes_fill(run):
    text = "".join(f"{number % 977}\t{number}\n" for number in range(150_000))
    digests = {
        run(Streaming(command, command, command), text, window=1 << 20, reducers=2, grant=grant).digest()
        for command, grant in [("cat", 1 << 28), ("dd bs=777 2>/dev/null", 1 << 32)]
    }
    assert len(digests) == 1


def test_a_command_may_quit_early_and_the_input_is_still_digested(run):
    text = "line\n" * 1_000_000
    outcome = run(Streaming("head -1"), text, split_size="1 GiB")
    assert outcome.text() == b"line\t\n"
    assert outcome.results[0].read_digest == run(Streaming("wc -l"), split_size="1 GiB").results[0].read_digest


def test_a_failure_gives_the_status_and_the_last_lines_of_a_flood(run, capsys):
    with pytest.raises(ProgramError, match=r"(?s)the reducer .* exited with status 3.*299999\n  300000\n  the end$"):
        run(Streaming("cat", "seq 300000 >&2; printf 'the end' >&2; exit 3"), "a long enough line\n" * 100_000)
    assert capsys.readouterr().err.count("\n") == 201


@pytest.mark.parametrize(("command", "cause"), [("absent.py", "127.*shipped with -file"), ("kill -9 $$", "signal 9")])
def test_other_failures(run, command, cause):
    with pytest.raises(ProgramError, match=cause):
        run(Streaming(command), "a\n")


def test_the_exit_status_can_be_ignored(run):
    assert run(Streaming("grep x", settings={"stream.non.zero.exit.is.failure": False}), "a\n").text() == b""


def test_bad_input_ends_the_command(run, tmp_path):
    write(tmp_path / "cut.gz", gzip.compress(b"line\n" * 500_000)[:-9])
    with pytest.raises(InputError, match="truncated"):
        run(Streaming("cat; sleep 1000"), input="cut.gz")


def test_counters(run, capsys):
    mapper = """awk '{print "reporter:counter:my group,lines,2"} END {print "reporter:status:ok\\nreporter:x"}' >&2"""
    assert run(Streaming(mapper), "line\n" * 5000, split_size=20_000).counters == {"my group.lines": 10_000}
    assert capsys.readouterr().err == "reporter:x\n" * 2


def test_variables_and_shipped_scripts(run, tmp_path):
    write(tmp_path / "in" / "a $(b).txt", "1\n")
    script = 'echo "$mapreduce_map_input_file|$map_input_file|$mapred_task_partition|$my_setting|$GREETING"'
    write(tmp_path / "real.sh", f"#!/bin/sh\n{script}\n").chmod(0o700)
    job = Streaming("m.sh", settings={"my.setting": 5}, env={"GREETING": "a b;$c"}, links={"m.sh": "real.sh"})
    assert [key for key, _ in run(job, "2\n").records()] == [
        "in/a $(b).txt|in/a $(b).txt|0|5|a b;$c",
        "in/text|in/text|0|5|a b;$c",
    ]


def test_secondary_sort_as_in_hadoops_guide(run):
    settings = COMPARATOR | {
        "stream.map.output.field.separator": ".",
        "stream.num.map.output.key.fields": 4,
        "map.output.key.field.separator": ".",
        "mapreduce.partition.keycomparator.options": "-k2,2nr",
    }
    text = "11.12.1.2\n11.14.2.3\n11.11.4.1\n11.12.1.1\n11.14.2.2.rest.more\n"
    ordered = b"11.14.2.2\trest.more\n11.14.2.3\t\n11.12.1.1\t\n11.12.1.2\t\n11.11.4.1\t\n"
    assert run(Streaming("cat", "cat", settings=settings), text).text() == ordered


@pytest.mark.parametrize(
    "fields", [{"mapred.text.key.partitioner.options": "-k1,1"}, {"num.key.fields.for.partition": 1}]
)
def test_partitioning_by_a_field(run, fields):
    settings = fields | {"stream.num.map.output.key.fields": 2, "mapred.partitioner.class": "KeyFieldBasedPartitioner"}
    text = "".join(f"{user}\t{day}\tx\n" for day in range(9) for user in range(20))
    outcome = run(Streaming("cat", "cut -f1 | uniq", settings=settings), text, reducers=4, split_size=500)
    assert sorted(int(user) for user, _ in outcome.records()) == list(range(20))
    assert sum(part.records > 0 for part in outcome.parts) > 1


def test_separators(run):
    settings = {
        "stream.reduce.input.field.separator": "::",
        "stream.reduce.output.field.separator": ":",
        "mapred.textoutputformat.separator": ",",
    }
    assert run(Streaming("cat", "cat", settings=settings), "k\tv\n").text() == b"k,:v\n"


def ordered(options, keys):
    protocol = Streaming("cat", settings=COMPARATOR | {"mapred.text.key.comparator.options": options}).protocol
    return sorted(keys, key=lambda key: sort_key(key.encode(), protocol))


def test_numbers_sort_exactly():
    rng = random.Random(0)
    numbers = [
        f"{rng.choice(['', '-'])}{rng.choice(['', '0'])}{rng.randrange(10 ** rng.choice([1, 2, 25]))}{fraction}"
        for fraction in rng.choices(["", ".", ".0", ".05", ".5", ".50", ".51"], k=500)
    ]
    assert ordered("-n", numbers) == sorted(numbers, key=Decimal)
    assert ordered("-nr", numbers) == sorted(numbers, key=Decimal, reverse=True)


@pytest.mark.parametrize(
    ("options", "keys"),
    [
        ("-r", ["b", "ab", "a\0", "a", ""]),
        ("-k1,1 -k 2,2nr", ["a\t10", "a\t9", "a", "ab\t11"]),
        ("-n -k2 -k1,1r", ["z", "b\t-1", "c\tword", "a\t0", "a\t2x"]),
        ("-k1.2,1.3", ["z", "zaaz", "aab", "ab"]),
    ],
)
def test_key_specifications(options, keys):
    assert ordered(options, reversed(keys)) == keys


def test_chains_and_parquet(run):
    class Lengths(MapReduce):
        def map(self, pair):
            yield pair[0].upper(), len(pair[1].split("\t"))

    assert run([Streaming("cat"), Streaming("cat", "cat")], "a\t1\t2\n").text() == b"a\t1\t2\n"
    assert run([Streaming("cat"), Lengths(), Streaming("cat")]).records() == [("A", "2")]
    written = run(Streaming("cat"), output_format="parquet").output / "part-00000.parquet"
    assert pyarrow.parquet.read_table(written).to_pylist() == [{"key": "a", "value": "1\t2"}]


@pytest.mark.parametrize(
    ("codec", "name", "unpack"), [("Gzip", "gz", gzip.decompress), ("BZip2", "bz2", bz2.decompress)]
)
def test_compressed_output(run, codec, name, unpack):
    settings = {"mapred.output.compress": True, "mapred.output.compression.codec": f"org.apache.{codec}Codec"}
    outcome = run(Streaming(WORDS, SUM, settings=settings), "b a b\n")
    assert unpack((outcome.output / f"part-00000.{name}").read_bytes()) == b"a\t1\nb\t2\n"
    assert outcome.records() == [("a", "1"), ("b", "2")]
    assert run(Streaming(WORDS, SUM, settings=settings)).digest() == outcome.digest()


def test_aggregate(run):
    functions = ["DoubleValueSum", "LongValueMax", "LongValueMin", "LongValueSum", "StringValueMax", "UniqValueCount"]
    lines = "".join(f"{function}:a:b\t{value}\n" for function in functions for value in (9, 10, 9))
    assert run(Streaming("cat", "aggregate"), lines).records() == [
        ("a:b", value) for value in ("28.0", "10", "9", "28", "9", "2")
    ]
    for line, cause in {"a\t1": "'a': it must start with one of", "LongValueSum:a\tx": "invalid literal"}.items():
        with pytest.raises(ProgramError, match=cause):
            run(Streaming("cat", "aggregate"), line)


@pytest.mark.parametrize("form", ["gztar", "zip"])
def test_archives_are_unpacked_with_scripts_that_run(run, tmp_path, form):
    write(tmp_path / "made" / "bin" / "upper", "#!/bin/sh\ntr a-z A-Z\n").chmod(0o755)
    job = Streaming("lib/bin/upper", archives={"lib": shutil.make_archive("made", form, "made")})
    assert run(job, "a\t1\nb\t2\n", split_size=4).text() == b"A\t1\nB\t2\n"
    with pytest.raises(InputError, match="neither a tar nor a zip"):
        run(Streaming("cat", archives={"other": "in/text"}))


def test_a_failure_early_in_a_pipeline_fails_the_job(run):
    with pytest.raises(ProgramError, match="exited with status 3"):
        run(Streaming("(head -1; exit 3) | cat"), "a\nb\n")
    with pytest.raises(ProgramError, match=r"grep PATTERN \|\| test"):
        run(Streaming("grep c | cat"))
    assert run(Streaming("(grep c || test $? = 1) | cat")).text() == b""
    assert run(Streaming("yes | head -1")).text() == b"y\t\n"


@pytest.mark.parametrize("compression", [100, ".gz"])
def test_a_users_attribute_named_compression_is_their_own(run, compression):
    class Sketch(MapReduce):
        def map(self, line):
            yield line, 1

    job = Sketch()
    job.compression = compression
    assert (run(job, "a\n").output / "part-00000").read_bytes() == b"a\t1\n"
