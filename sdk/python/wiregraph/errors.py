"""What can go wrong. A message names the cause, and usually the remedy."""


class Error(Exception):
    """Any failure that a node or this package reports."""


class Invalid(Error):
    """Bad input."""


class NotFound(Error):
    """No such route, node or record."""


class Conflict(Error):
    """Somebody else holds or changed it, or its type is not the one expected."""


class Denied(Error):
    """The caller lacks a capability."""


class Unavailable(Error):
    """Unreachable at present; trying again may work."""


class Timeout(Error):
    """It did not happen in time, and may yet."""


class Gone(Error):
    """Expired or evicted."""


class Incomplete(Error):
    """Done, but with gaps or without some nodes."""


_BY_STATUS = {1: Invalid, 2: NotFound, 3: Conflict, 5: Denied, 6: Unavailable, 7: Timeout, 12: Gone,
              13: Incomplete}


def of_status(status: int, message: str) -> Error:
    return _BY_STATUS.get(status, Error)(message)
