"""The errors whose messages are written for the user."""

import errno


class Refusal(Exception):
    """The input cannot be used. The message names the cause and the remedy, and the exit status is 2."""


class JobError(Exception):
    """A job could not finish, for a reason that its message explains. The exit status is 1."""


def error_message(error: Exception) -> str:
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
        return "The disk is full. Make room on it, and run the job again to resume it."
    return str(error)
