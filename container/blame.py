"""Turns an exception in a container into a report that shows the user's own code first."""

import os
import traceback

import newt_yarn
from newt_yarn.errors import InputError, NewtError
from newt_yarn.protocol.control_pb2 import Failed

_OUR_FOLDERS = (os.path.dirname(newt_yarn.__file__) + os.sep, os.path.dirname(__file__) + os.sep)
_BUILT_INS = os.path.join(_OUR_FOLDERS[0], "algorithms", "")
_LIMIT_CHARACTERS = 20_000


def raised(error: BaseException, where: str, origins: dict[str, str]) -> Failed:
    """`origins` maps the paths of shipped modules to the paths that the user knows."""
    if isinstance(error, InputError):
        return Failed(cause=Failed.BAD_INPUT, message=clipped(str(error)))
    shown = traceback.TracebackException.from_exception(error)
    frames = [frame for frame in shown.stack if not _is_ours(frame.filename)]
    if isinstance(error, NewtError) and not frames:
        return Failed(cause=Failed.RAISED, message=clipped(str(error)), place=clipped(str(error)))
    shown.stack = traceback.StackSummary.from_list(frames or shown.stack)
    last = shown.stack[-1]
    text = "".join(shown.format())
    for shipped, origin in origins.items():
        text = text.replace(shipped, origin)
    return Failed(
        cause=Failed.RAISED,
        message=f"{clipped(text)}(in {where})",
        place=f"{type(error).__name__} at {os.path.basename(last.filename)}:{last.lineno} {where.partition(' in ')[2]}",
    )


def clipped(text: str) -> str:
    """Text that fits in a control message."""
    half = _LIMIT_CHARACTERS // 2
    if len(text) > _LIMIT_CHARACTERS:
        text = f"{text[:half]} ... {text[-half:]}"
    return text.encode(errors="backslashreplace").decode()


def _is_ours(path: str) -> bool:
    return path.startswith(("<frozen importlib", *_OUR_FOLDERS)) and not path.startswith(_BUILT_INS)
