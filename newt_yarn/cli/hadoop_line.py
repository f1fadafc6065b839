"""Parses the command line of Hadoop Streaming."""

import os
import posixpath
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from newt_yarn.clusters import config
from newt_yarn.errors import InputError
from newt_yarn.mapreduce import hadoop_settings
from newt_yarn.mapreduce.streaming import Streaming
from newt_yarn.options import Options
from newt_yarn.storage import kerberos
from newt_yarn.units import MIB

_SWITCHES = {"lazyOutput", "verbose"}
_AS_OURS = {"-background": "--detach", "-help": "--help", "-info": "--help"}
_LISTS = {"input", "file"}
"""These take every word up to the next option, as the shell leaves a glob."""
_ARCHIVES = {"archives", "cacheArchive"}
_IGNORED = {"libjars", "mapdebug", "reducedebug"}
_ONLY_VALUES = {"inputformat": "TextInputFormat", "outputformat": "TextOutputFormat", "io": "text"}
_REFUSED = {
    "additionalconfspec": "give its settings with -D",
    "conf": "give its settings with -D",
    "fs": "name the cluster with --on",
    "inputreader": "input is read as lines",
    "jt": "name the cluster with --on",
}
_VALUED = {
    *("D", "cacheFile", "cmdenv", "combiner", "files", "jobconf", "mapper", "numReduceTasks", "output"),
    *("partitioner", "reducer", *_LISTS, *_ARCHIVES, *_IGNORED, *_ONLY_VALUES, *_REFUSED),
}
_IDENTITY_REDUCER = "org.apache.hadoop.mapred.lib.IdentityReducer"
_COMMA_OUTSIDE_BRACES = re.compile(r",(?![^{}]*\})")

Word = tuple[str, str]
"""An option of Hadoop's, without its dash, and its value."""


@dataclass
class HadoopLine:
    single: dict[str, str] = field(default_factory=dict)
    """The options that take one value, of which the last given counts."""
    inputs: list[str] = field(default_factory=list)
    files: list[str] = field(default_factory=list)
    links: dict[str, str] = field(default_factory=dict)
    archives: dict[str, str] = field(default_factory=dict)
    settings: dict[str, str] = field(default_factory=dict)
    env: dict[str, str] = field(default_factory=dict)


def separate(arguments: Sequence[str]) -> tuple[list[Word], list[str]]:
    """Hadoop's options, which may also have two dashes, and the arguments that are not Hadoop's."""
    words: list[Word] = []
    others: list[str] = []
    left = list(arguments)
    while left:
        argument = left.pop(0)
        name, equals, value = argument.lstrip("-").partition("=") if argument.startswith("-") else ("", "", "")
        if name in _SWITCHES:
            words.append((name, ""))
        elif name in _VALUED:
            if not equals and not left:
                raise InputError(f"{argument} needs a value")
            words.append((name, value if equals else left.pop(0)))
            while name in _LISTS and left and not left[0].startswith("-"):
                words.append((name, left.pop(0)))
        elif argument.startswith("-D"):
            words.append(("D", argument.removeprefix("-D")))
        elif argument in _AS_OURS:
            others.append(_AS_OURS[argument])
        elif re.fullmatch(r"-[A-Za-z]{2,}", argument):
            raise InputError(f"{argument} is not an option of Hadoop Streaming; newt's own have two dashes")
        else:
            others.append(argument)
    return words, others


def parse(words: Sequence[Word]) -> HadoopLine:
    line = HadoopLine()
    for name, value in words:
        if name in _REFUSED:
            raise InputError(f"-{name} is not supported: {_REFUSED[name]}")
        if name in _ONLY_VALUES and value.rpartition(".")[2] != _ONLY_VALUES[name]:
            raise InputError(f"-{name} {value} is not supported: it can only be {_ONLY_VALUES[name]}")
        if name in ("D", "jobconf", "cmdenv"):
            key, equals, setting = value.partition("=")
            if not key or not equals:
                raise InputError(f"-{name} takes NAME=VALUE, not {value!r}")
            (line.env if name == "cmdenv" else line.settings)[key] = setting
        elif name == "input":
            line.inputs += _COMMA_OUTSIDE_BRACES.split(value)
        elif name == "file":
            line.files.append(_with_slashes(value))
        elif name in ("files", "cacheFile", *_ARCHIVES):
            for entry in value.split(","):
                path, _, alias = entry.partition("#")
                line.files.append(_with_slashes(path))
                shipped = posixpath.basename(path.rstrip("/"))
                if name in _ARCHIVES and alias in ("", shipped):
                    raise InputError(f"-{name} {entry} needs another name for its folder, as in {path}#lib")
                if alias:
                    (line.archives if name in _ARCHIVES else line.links)[alias] = shipped
        else:
            line.single[name] = value
    if missing := [f"-{name}" for name in ("input", "output", "mapper") if name not in dict(words)]:
        raise InputError(f"newt streaming needs {' and '.join(missing)}")
    if "partitioner" in line.single:
        line.settings[hadoop_settings.PARTITIONER] = line.single["partitioner"]
    return line


def job_and_options(line: HadoopLine, flags: dict[str, Any]) -> tuple[Streaming, dict[str, Any]]:
    """Where newt's own flags say the same thing as the line, they win."""
    options = {name: value for name, value in _options(line, flags.get("on")).items() if flags.get(name) in (None, ())}
    reducer, combiner = (
        _as_shipped(line.single[role], line) if role in line.single else None for role in ("reducer", "combiner")
    )
    if reducer == "NONE" or (flags | options)["reducers"] == 0:
        reducer, combiner, options["reducers"] = None, None, 0
    elif reducer == _IDENTITY_REDUCER:
        reducer = None
    as_options = (hadoop_settings.REDUCERS, hadoop_settings.SPLIT_SIZE)
    settings = {
        name: value
        for name, value in line.settings.items()
        if hadoop_settings.RENAMED.get(name, name) not in as_options
    }
    mapper = _as_shipped(line.single["mapper"], line)
    job = Streaming(
        mapper, reducer, combiner, settings=settings, env=line.env, links=line.links, archives=line.archives
    )
    return job, options


def _as_shipped(command: str, line: HadoopLine) -> str:
    """As in Hadoop, a program that is named by its path on the client is run from the shipped copy."""
    program, space, arguments = command.partition(" ")
    shipped = {os.path.abspath(path.removeprefix("file://")) for path in line.files}
    if "/" in program and os.path.abspath(program) in shipped:
        return f"./{posixpath.basename(program)}{space}{arguments}"
    return command


def _options(line: HadoopLine, on: str | None) -> dict[str, Any]:
    """As in Hadoop, there is one reducer unless the line says otherwise."""
    settings = hadoop_settings.current_names(line.settings)

    def number(name: str, least: int) -> int | None:
        return hadoop_settings.whole_number(name, settings[name], least) if name in settings else None

    reducers = number(hadoop_settings.REDUCERS, 0)
    if "numReduceTasks" in line.single:
        reducers = hadoop_settings.whole_number("-numReduceTasks", line.single["numReduceTasks"], 0)
    # One container runs maps and reduces, and holds the engine as well as the command.
    memory = max((number(name, 1) or 0) * MIB for name in hadoop_settings.MEMORY)
    return {
        "input": [_place(path, on) for path in line.inputs],
        "output": _place(line.single["output"], on),
        "format": "text",
        "files": line.files,
        "reducers": 1 if reducers is None else reducers,
        "split_size": number(hadoop_settings.SPLIT_SIZE, 1),
        "memory": memory if memory > Options().memory else None,
        "name": settings.get(hadoop_settings.JOB_NAME),
        "queue": settings.get(hadoop_settings.QUEUE),
    }


def _with_slashes(path: str) -> str:
    """Hadoop also takes hdfs:/x for hdfs:///x."""
    return re.sub(r"^(file|hdfs|viewfs):/(?!/)", r"\1:///", path)


def _place(path: str, on: str | None) -> str:
    path = _with_slashes(path)
    if not path or not on or re.match(r"\w+://", path):
        return path
    home = kerberos.home(None if on == "yarn" else config.load(on)[0].hadoop_conf)
    return "hdfs://" + posixpath.normpath(posixpath.join(home, path))
