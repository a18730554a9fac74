"""What a caller is told of a failure."""

import logging

from rootrule.errors import Error, LimitExceeded

_log = logging.getLogger(__name__)


def as_error(failure: BaseException) -> Error:
    """A fault of ours is logged in full, and reaches the caller as a short message."""
    if isinstance(failure, Error):
        return failure
    if isinstance(failure, MemoryError):
        return LimitExceeded("The server ran out of memory. Use fewer rows or columns.")
    _log.error("Unexpected failure", exc_info=failure)
    return Error(f"Rootrule failed unexpectedly ({type(failure).__name__}). Its log has the cause.")
