"""Errors, split by who can fix them."""


class NewtError(Exception):
    """Base of every error that newt-yarn raises on purpose."""


class ProgramError(NewtError):
    """The user's code raised, or broke a rule of the programming model."""


class InputError(NewtError):
    """An option, path or input file is wrong. A step may raise it to end the job without a retry."""


class ClusterError(NewtError):
    """Machines, storage or the scheduler let the job down."""


class UndecidedError(NewtError):
    """Replicas disagreed and no answer could be certified."""


class IntegrityError(NewtError):
    """Stored data does not match its digest."""


BY_NAME: dict[str, type[NewtError]] = {
    kind.__name__: kind
    for kind in (NewtError, ProgramError, InputError, ClusterError, UndecidedError, IntegrityError)
}
