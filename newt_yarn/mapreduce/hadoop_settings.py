"""Hadoop's job settings, as given with -D: those that are followed, those that do no harm, and the rest.

A name of Hadoop's that is not listed here is refused, since ignoring it might change the result.
"""

import os
import re
from collections.abc import Mapping
from typing import NamedTuple

from newt_yarn.errors import InputError
from newt_yarn.mapreduce.key_fields import KeyField, parse_key_fields

PARTITIONER = "mapred.partitioner.class"
REDUCERS = "mapreduce.job.reduces"
JOB_NAME = "mapreduce.job.name"
QUEUE = "mapreduce.job.queuename"
SPLIT_SIZE = "mapreduce.input.fileinputformat.split.maxsize"
MEMORY = ("mapreduce.map.memory.mb", "mapreduce.reduce.memory.mb")

_COMPARATOR = "mapreduce.job.output.key.comparator.class"
_COMPARATOR_OPTIONS = "mapreduce.partition.keycomparator.options"
_PARTITIONER_OPTIONS = "mapreduce.partition.keypartitioner.options"
_PARTITION_FIELDS = "num.key.fields.for.partition"
_KEY_SEPARATOR = "mapreduce.map.output.key.field.separator"
_OUTPUT_SEPARATOR = "mapreduce.output.textoutputformat.separator"
_COMPRESS = "mapreduce.output.fileoutputformat.compress"
_CODEC = "mapreduce.output.fileoutputformat.compress.codec"
_CODECS = {"GzipCodec": ".gz", "BZip2Codec": ".bz2"}

RENAMED = {
    "map.input.file": "mapreduce.map.input.file",
    "map.input.length": "mapreduce.map.input.length",
    "map.input.start": "mapreduce.map.input.start",
    "map.output.key.field.separator": _KEY_SEPARATOR,
    "mapred.job.id": "mapreduce.job.id",
    "mapred.job.map.memory.mb": MEMORY[0],
    "mapred.job.name": JOB_NAME,
    "mapred.job.queue.name": QUEUE,
    "mapred.job.reduce.memory.mb": MEMORY[1],
    "mapred.map.tasks": "mapreduce.job.maps",
    "mapred.max.split.size": SPLIT_SIZE,
    "mapred.output.compress": _COMPRESS,
    "mapred.output.compression.codec": _CODEC,
    "mapred.output.key.comparator.class": _COMPARATOR,
    "mapred.reduce.tasks": REDUCERS,
    "mapred.task.id": "mapreduce.task.attempt.id",
    "mapred.task.is.map": "mapreduce.task.ismap",
    "mapred.task.partition": "mapreduce.task.partition",
    "mapred.text.key.comparator.options": _COMPARATOR_OPTIONS,
    "mapred.text.key.partitioner.options": _PARTITIONER_OPTIONS,
    "mapred.textoutputformat.separator": _OUTPUT_SEPARATOR,
    "mapred.tip.id": "mapreduce.task.id",
}
"""Hadoop 1's names, and today's."""

_ONLY_VALUES = {
    "stream.map.input": "text",
    "stream.map.input.ignoreKey": "true",
    "stream.map.output": "text",
    "stream.reduce.input": "text",
    "stream.reduce.output": "text",
}
_HADOOPS = re.compile(r"(mapred|mapreduce|stream|map|reduce|textinputformat|fs|key\.value)\.")
_HARMLESS = re.compile(
    r"""
    mapreduce\.(job\.(maps|priority|tags|acl-.*|jvm\..*|ubertask\..*|running\..*|counters\..*|speculative\..*
                      |reduce\.slowstart\..*|reducer\..*|node-label-expression|max\.split\.locations|split\.metainfo\..*
                      |user\.classpath\.first|classloader|maxtaskfailures\..*|end-notification\..*)
               |(map|reduce)\.(java\.opts|cpu\.vcores|speculative|maxattempts|log\.level|debug\.script)
               |map\.(output\.compress.*|sort\..*|combine\.minspills)
               |reduce\.(shuffle\..*|merge\..*|input\.buffer\.percent|markreset\..*)
               |task\.(timeout|io\.sort\..*|profile.*|userlog\..*|files\.preserve\..*)
               |input\.fileinputformat\.(split\.minsize.*|input\.dir\.recursive|list-status\..*)
               |output\.fileoutputformat\.compress\.type
               |(am|client|fileoutputcommitter|jobhistory)\..*|framework\.name)
    |mapred\.(job\.(priority|reuse\.jvm\..*|shuffle\..*|reduce\.input\.buffer\.percent)
             |((map|reduce)\.)?child\.(java\.opts|ulimit|log\.level)
             |(map|reduce)\.(max\.attempts|tasks\.speculative\.execution)|reduce\.(parallel\.copies|slowstart\..*)
             |compress\.map\.output|map\.output\.compression\.codec|(map\.)?output\.compression\.type
             |task\.(timeout|profile.*)
             |min\.split\.size|input\.dir\.recursive|(local|system|temp)\.dir|tasktracker\..*|userlog\..*)
    |stream\.(tmpdir|joindelay\.milli|jobconf\.truncate\.limit|map\.input\.field\.separator)
    """,
    re.VERBOSE,
)


class Fields(NamedTuple):
    """How a command's lines divide into key and value: at the separator after the key fields."""

    separator: bytes
    key_fields: int


class Protocol(NamedTuple):
    """What the settings say about keys and commands."""

    map_output: Fields
    reduce_input_separator: bytes
    reduce_output: Fields
    output_separator: bytes
    key_separator: bytes
    sort_by: list[KeyField]
    """Empty: by the whole key's bytes."""
    partition_by: list[KeyField]
    """Empty: by the whole key."""
    reporter_prefix: bytes
    exit_status_matters: bool
    compression: str = ""


def current_names(settings: Mapping[str, object]) -> dict[str, str]:
    """The settings under today's names. Of two names for one setting, the later wins."""
    return {RENAMED.get(name, name): str(value) for name, value in settings.items()}


def parse_protocol(settings: Mapping[str, str]) -> Protocol:
    """Refuses, by the name that the user gave, any setting that is neither followed nor harmless."""
    left = current_names(settings)
    spelled = {RENAMED.get(name, name): name for name in settings}

    def refuse(name: str, value: str, advice: str) -> InputError:
        return InputError(f"the setting {spelled[name]}={value} is not supported: {advice}")

    def separator(name: str) -> bytes:
        if (value := left.pop(name, "\t")) == "" or "\n" in value or "\r" in value:
            raise refuse(name, repr(value), "a separator is some text within a line")
        return os.fsencode(value)

    def fields(side: str) -> Fields:
        name = f"stream.num.{side}.output.key.fields"
        return Fields(separator(f"stream.{side}.output.field.separator"), whole_number(name, left.pop(name, "1"), 1))

    def key_fields(name: str, classes: tuple[str, str], options_name: str) -> list[KeyField] | None:
        """As in Hadoop, the options count only if the class that reads them is named."""
        options, value = left.pop(options_name, ""), left.pop(name, classes[1])
        if (simple := value.rpartition(".")[2]) not in classes:
            raise refuse(name, value, f"the one Java class that is built in is {classes[0]}")
        return parse_key_fields(spelled.get(options_name, ""), options) if simple == classes[0] else None

    def compression() -> str:
        codec, value = left.pop(_CODEC, "").strip().rpartition(".")[2], left.pop(_COMPRESS, "false")
        if value.strip().lower() != "true":
            return ""
        if codec not in _CODECS:
            raise refuse(_COMPRESS, value, f"{_CODEC} must then be {' or '.join(_CODECS)}")
        return _CODECS[codec]

    partition_by = key_fields(PARTITIONER, ("KeyFieldBasedPartitioner", "HashPartitioner"), _PARTITIONER_OPTIONS)
    if (count := left.pop(_PARTITION_FIELDS, None)) and partition_by is not None:
        partition_by = [KeyField(end_field=whole_number(_PARTITION_FIELDS, count, 0))]
    protocol = Protocol(
        map_output=fields("map"),
        reduce_input_separator=separator("stream.reduce.input.field.separator"),
        reduce_output=fields("reduce"),
        output_separator=separator(_OUTPUT_SEPARATOR),
        key_separator=separator(_KEY_SEPARATOR),
        sort_by=key_fields(_COMPARATOR, ("KeyFieldBasedComparator", "Text$Comparator"), _COMPARATOR_OPTIONS) or [],
        partition_by=partition_by or [],
        reporter_prefix=os.fsencode(left.pop("stream.stderr.reporter.prefix", "reporter:")),
        exit_status_matters=left.pop("stream.non.zero.exit.is.failure", "true").strip().lower() != "false",
        compression=compression(),
    )
    for name, value in left.items():
        if name in _ONLY_VALUES:
            if value.strip().lower() != _ONLY_VALUES[name]:
                raise refuse(name, value, f"it can only be {_ONLY_VALUES[name]}")
        elif name in (REDUCERS, SPLIT_SIZE):
            raise refuse(name, value, "give newt.run the option reducers or split_size")
        elif _HADOOPS.match(name) and name not in (JOB_NAME, QUEUE, *MEMORY) and not _HARMLESS.fullmatch(name):
            raise refuse(name, value, "ignoring it might change the result")
    return protocol


def whole_number(name: str, value: str, least: int) -> int:
    if not value.strip().isdecimal() or int(value) < least:
        raise InputError(f"{name} must be a whole number from {least} up, not {value!r}")
    return int(value)


def as_variables(settings: Mapping[str, object]) -> dict[str, str]:
    """Settings as a command sees them: under old and new names, with `_` for each dot."""
    named = current_names(settings)
    named |= {old: named[new] for old, new in RENAMED.items() if new in named}
    return {re.sub("[^A-Za-z0-9]", "_", name): value for name, value in named.items()}
