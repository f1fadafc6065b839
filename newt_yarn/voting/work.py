"""The tasks that a manifest stands for."""

from collections.abc import Sequence

from newt_yarn.mapreduce.tasks import Tasks
from newt_yarn.voting.course import Phase
from newt_yarn.voting.keys import Keyring
from newt_yarn.voting.ledger import Ledger
from newt_yarn.voting.manifest import Manifest
from newt_yarn.voting.stretches import STRETCHES


def phases_in(manifest: Manifest) -> Sequence[Phase]:
    return Tasks(manifest.plan).phases if manifest.plan else STRETCHES


def empty_ledger(manifest: Manifest, keyring: Keyring, launch: int) -> Ledger:
    return Ledger(manifest.quorum, keyring, len(Tasks(manifest.plan)) if manifest.plan else None, launch)
