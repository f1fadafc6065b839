"""What a job's own log cannot hold: the output of containers and masters that died before they could report."""

import os
import re
import subprocess
import time
from collections.abc import Iterator
from contextlib import suppress

from newt_yarn.client.cloud import CloudJob
from newt_yarn.client.handle import Handle
from newt_yarn.clusters.local import MASTER_LOG
from newt_yarn.errors import ClusterError, NewtError
from newt_yarn.storage import kerberos, log

_CONTAINERS = 3
"""Asking costs a JVM each, and containers that fail at once tend to fail alike."""
_TAIL_BYTES = 8192
_ANSWER_S = 60
_CONTAINER = re.compile(r"(container_[e\d_]+)@(.*)")
_FILES = r".*\.(log|err)$|stderr"
_CONTENTS = re.compile(r"^LogContents:\n(.*?)^End of LogType:", re.DOTALL | re.MULTILINE)


def of(handle: Handle) -> Iterator[log.Entry]:
    for number, cloud in handle.clouds.items():
        for source, text in _on_yarn(cloud) if cloud.launch.cluster else _local(cloud):
            for line in filter(str.strip, text.splitlines()):
                entry = log.Entry(time.time(), line, source, stderr=True)
                yield entry.in_cloud(number) if len(handle.clouds) > 1 else entry


def _local(cloud: CloudJob) -> Iterator[tuple[str, str]]:
    """The master and its agents share one file."""
    with suppress(FileNotFoundError), (cloud.place / MASTER_LOG).open() as file:
        file.seek(max(0, file.seek(0, os.SEEK_END) - _CONTAINERS * _TAIL_BYTES))
        yield MASTER_LOG, file.read().decode(errors="replace")


def _on_yarn(cloud: CloudJob) -> Iterator[tuple[str, str]]:
    named = (_CONTAINER.fullmatch(entry.yarn_container) for _, _, entry in log.read(cloud.place))
    for container, web_address in [match.groups() for match in named if match][-_CONTAINERS:]:
        try:
            yield container, _output_of(cloud, container, web_address)
        except (NewtError, OSError, subprocess.TimeoutExpired) as error:
            yield "", f"`yarn logs -containerId {container}` did not give its output: {error}"
    with suppress(NewtError):  # the end of a failed master's output is in the application's diagnostics
        if not cloud.verdict() and (status := cloud.status())["state"] == "interrupted":
            yield "", status["error"]


def _output_of(cloud: CloudJob, container: str, web_address: str) -> str:
    """Hadoop's own command knows where this cluster keeps logs during and after a job."""
    arguments = ["-containerId", container, "-size", f"-{_TAIL_BYTES}", "-log_files_pattern", _FILES]
    if not cloud.verdict():  # while the application runs, YARN finds an ended container only by its node's id
        nodes = map(str.split, _yarn(cloud, "node", "-list").stdout.splitlines())
        arguments += next((["-nodeAddress", node[0]] for node in nodes if web_address in node[1:]), [])
    answer = _yarn(cloud, "logs", "-client_max_retries", "1", *arguments)
    if not (files := _CONTENTS.findall(answer.stdout)):
        said = answer.stderr.strip().rpartition("\n")[2]
        raise ClusterError(f"{said}\nYARN gathers a job's logs a little after it has ended.")
    return "".join(files).strip() or "(it wrote nothing)"


def _yarn(cloud: CloudJob, *arguments: str) -> "subprocess.CompletedProcess[str]":
    from newt_yarn.clusters.skein_driver import find_yarn  # loads Skein

    conf = cloud.hadoop_conf or ""
    variables = {name: value for name, value in os.environ.items() if name != "YARN_CONF_DIR"}
    with kerberos.for_hadoop_commands(conf) as login:
        return subprocess.run(
            [find_yarn(conf), *arguments],
            env=variables | login | {"HADOOP_CONF_DIR": conf},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=_ANSWER_S,
            check=False,
        )
