"""The tree of exceptions. Each also derives from the built-in that fits it, where one does."""

import threading


class Error(Exception):
    """Any failure of Yonder."""

    may_have_happened: bool = False
    """False if the operation did not happen and never will. True if it may have, in whole or in
    part, or may still; `Client.settle` waits until it no longer can."""


class InvalidInputError(Error, ValueError):
    """A name, option or file that cannot be used."""


class OutOfRangeError(InvalidInputError, IndexError):
    """An offset or size that is negative, or reaches outside a region or buffer."""


class MisalignedError(InvalidInputError):
    """An atomic on an offset that is not a multiple of 8."""


class TooLargeError(InvalidInputError):
    """A message or record that is over a limit, or doesn't fit its windows or return buffer."""


class NotContiguousError(InvalidInputError, BufferError):
    """A buffer with gaps, such as every other row of an array."""


class ClosedError(Error, ValueError):
    """The handle, or its client, has been closed."""


class ForkedError(Error, RuntimeError):
    """The handle was inherited across fork."""


class StaleError(Error):
    """The handle's region has been freed, its service closed or its lease ended."""


class NotFoundError(Error, LookupError):
    """Nothing has that name."""


class AlreadyExistsError(Error):
    """The name is taken."""


class ConflictError(Error):
    """A record is not at the version that was expected."""


class OutOfMemoryError(Error, MemoryError):
    """A node has reached its memory limit."""


class LockedMemoryError(OutOfMemoryError):
    """The limit on locked memory is too low to register memory with the NIC."""


class OverQuotaError(Error):
    """The tenant has reached one of its limits on a node."""


class PermissionDeniedError(Error, PermissionError):
    """The tenant may not do that."""


class WrongKeyError(PermissionDeniedError):
    """Two nodes hold different cluster keys."""


class IncompatibleError(Error):
    """The other side speaks no version of the protocol that this one does."""


class UnsupportedError(Error, NotImplementedError):
    """This host, device or kind of client cannot do that."""


class UnreachableError(Error, ConnectionError):
    """A node or service is down, has restarted or is cut off."""


class FencedError(Error):
    """The client has been fenced, or its node was expelled. Make another."""


class TimedOutError(Error, TimeoutError):
    """The deadline passed."""


class WaitInterruptedError(Error, InterruptedError):
    """`Service.interrupt` ended the wait."""


class BusyError(Error, BlockingIOError):
    """A bounded queue is full. Try again once earlier work has finished."""


class IoError(Error, OSError):
    """The operating system or the NIC refused."""


class RefusedError(Error):
    """The service refused the request, or closed it unanswered."""


class NotHolderError(Error, RuntimeError):
    """The lock is not held through this handle."""


class MemberLostError(Error, threading.BrokenBarrierError):
    """A party of the barrier has died or left."""


def make(kind: str, message: str, may_have_happened: bool) -> Error:
    """The exception for one of the core's kinds of error."""
    # The plain name would hide the built-in.
    name = "WaitInterruptedError" if kind == "Interrupted" else f"{kind}Error"
    error: Error = globals().get(name, Error)(message)
    error.may_have_happened = may_have_happened
    return error


# Tracebacks and pickles name them where programs find them.
for _class in list(globals().values()):
    if isinstance(_class, type) and issubclass(_class, Error):
        _class.__module__ = "yonder"
