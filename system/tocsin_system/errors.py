"""The errors that a user can act on, and the sentence that is shown for one."""


class TocsinError(Exception):
    """The message is one sentence that names the cause."""


KNOWN_ERRORS = (TocsinError, OSError)


def sentence_of(error: Exception) -> str:
    if isinstance(error, OSError):
        return f"{error.filename}: {error.strerror}." if error.filename else f"{error.strerror or error}."
    return str(error)
