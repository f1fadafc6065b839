"""Turns an exception in a container into a report that shows the user's own code first."""

import bdb
import os
import re
import traceback
from typing import NoReturn

import newt_yarn
from newt_yarn.errors import InputError, NewtError, ProgramError
from newt_yarn.protocol.control_pb2 import Failed

_OUR_FOLDERS = (os.path.dirname(newt_yarn.__file__) + os.sep, os.path.dirname(__file__) + os.sep)
_BUILT_INS = os.path.join(_OUR_FOLDERS[0], "algorithms", "")
_LIMIT_CHARACTERS = 20_000


def raised(error: BaseException, where: str, origins: dict[str, str]) -> Failed:
    """`origins` maps the paths of shipped modules to the paths that the user knows.

    The place is the same for a repeat in any rank or cloud: the type, the line, and the superstep if there is one.
    """
    if isinstance(error, InputError):
        return Failed(cause=Failed.BAD_INPUT, message=clipped(str(error)))
    shown = traceback.TracebackException.from_exception(error)
    frames = [frame for frame in shown.stack if not _is_ours(frame.filename)]
    if isinstance(error, NewtError) and not frames:
        return Failed(cause=Failed.RAISED, message=clipped(str(error)), place=clipped(str(error)))
    shown.stack = traceback.StackSummary.from_list(frames or shown.stack)
    last, superstep = shown.stack[-1], "".join(re.findall(r" in superstep \d+$", where))
    text = "".join(shown.format())
    for shipped, origin in origins.items():
        text = text.replace(shipped, origin)
    return Failed(
        cause=Failed.RAISED,
        message=f"{clipped(text)}(in {where})",
        place=f"{type(error).__name__} at {os.path.basename(last.filename)}:{last.lineno}{superstep}",
    )


def reraise(wrapper: Exception) -> NoReturn:
    """Ends an inline job with the exception of user code that is the wrapper's cause."""
    error = wrapper.__cause__ or wrapper
    if isinstance(error, InputError | KeyboardInterrupt | bdb.BdbQuit):
        raise error from None
    raise ProgramError(raised(error, str(wrapper), {}).message) from error


def clipped(text: str) -> str:
    """Text that fits in a control message."""
    half = _LIMIT_CHARACTERS // 2
    if len(text) > _LIMIT_CHARACTERS:
        text = f"{text[:half]} ... {text[-half:]}"
    return text.encode(errors="backslashreplace").decode()


def _is_ours(path: str) -> bool:
    return path.startswith(("<frozen importlib", *_OUR_FOLDERS)) and not path.startswith(_BUILT_INS)
