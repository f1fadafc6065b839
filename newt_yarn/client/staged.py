"""Stages a job for someone else to submit, with `skein application submit`."""

import json
import shlex
import sys
from typing import Any

import yaml
from msgspec.structs import replace

from newt_yarn.client import environments, launching, staging
from newt_yarn.clusters import spec
from newt_yarn.clusters.config import Cluster
from newt_yarn.clusters.skein_driver import SKEIN_PEER
from newt_yarn.clusters.skein_support import skein
from newt_yarn.clusters.yarn import YarnLauncher
from newt_yarn.protocol import credentials
from newt_yarn.storage.jobdir import Job, JobDir, Launch, Launched


class Staging(launching.Route):
    def __init__(self) -> None:
        self.specs: dict[int, str] = {}
        """YAML, by cloud."""

    def launcher(self, cluster: Cluster | None) -> YarnLauncher:
        assert cluster
        return _SpecWriter(cluster, self.specs)

    def prepare(self, job: Job, launch: Launch) -> Launch:
        return replace(environments.provide(launch), staged=True)


class _SpecWriter(YarnLauncher):
    def __init__(self, cluster: Cluster, specs: dict[int, str]) -> None:
        super().__init__(cluster)
        self._specs = specs

    def start(self, job_dir: JobDir, job: Job, launch: Launch) -> Launched:
        # Otherwise Skein would give the submitter's own key to every container of every cloud.
        key, certificate = job_dir / "skein.pem", job_dir / "skein.crt"
        pem = credentials.generate(SKEIN_PEER)
        staging.upload([lambda: key.create([pem[0]])], meanwhile=lambda: certificate.create([pem[1]]))
        security = skein.Security(cert_file=str(certificate), key_file=str(key))
        built = spec.build(job_dir, job, launch, self._cluster, self._nodes, security)
        self._specs[job.cloud] = _heading(job_dir, self._cluster) + yaml.dump(
            _tidy(built.to_dict()), Dumper=_Dumper, sort_keys=False, width=sys.maxsize
        )
        return Launched()


def _heading(job_dir: JobDir, cluster: Cluster) -> str:
    lines = (
        f"A newt-yarn job, staged on cluster {cluster.name}. Submit it once:",
        f"  HADOOP_CONF_DIR={shlex.quote(cluster.hadoop_conf)} skein application submit FILE",
        f"  newt attach {shlex.quote(str(job_dir))}",
    )
    # A line break in a name would end the comment.
    return "".join(f"# {line if line.isprintable() else json.dumps(line)}\n" for line in lines)


def _tidy(value: Any) -> Any:
    """Without the settings that say nothing."""
    if not isinstance(value, dict):
        return value
    said = {name: one for name, one in value.items() if one not in ("", [], {})}
    return {name: _tidy(one) for name, one in said.items() if (name, one) not in (("size", 0), ("timestamp", 0))}


class _Dumper(yaml.SafeDumper):
    def represent_scalar(self, tag: str, value: Any, style: str | None = None) -> yaml.ScalarNode:
        return super().represent_scalar(tag, value, "|" if "\n" in value else style)
