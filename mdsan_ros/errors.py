"""Errors that the user can fix. Commands and nodes print them as one line, without a traceback."""

EXIT_MISCONFIGURED = 78  # EX_CONFIG: restarting the node would not help


class MdsanError(Exception):
    """Base class. The message names the cause and, where there is one, the fix."""


class FrameError(MdsanError):
    """One frame is unusable. Processing continues with the next."""


class MissedPoseError(FrameError):
    """A frame's pose will never be available, because later poses have already been received."""


class ArgumentError(MdsanError):
    """An error that another value of one of `arguments` fixes.

    The names are in snake_case. Each front end appends them to the message in its own syntax,
    such as `--target-size` or `target_size:=`.
    """

    def __init__(self, message: str, *arguments: str) -> None:
        super().__init__(message)
        self.arguments = arguments
