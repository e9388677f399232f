"""The exceptions and warnings that Feedline raises."""

from collections.abc import Sequence


class Error(RuntimeError):
    """The base class of Feedline's exceptions. The daemon's errors arrive as this or a subclass.

    `operator` and `argument` name the part of the pipeline that is at fault, or are empty.
    """

    def __init__(self, message: str, operator: str = "", argument: str = "") -> None:
        super().__init__(message)
        self.operator = operator
        self.argument = argument


class GraphError(Error, TypeError, ValueError):
    """A mistake found while the pipeline is being defined, before the daemon sees it."""


class DaemonUnavailable(Error):
    """The daemon cannot be reached, or did not come back in time. The next call tries again."""


class BatchError(Error):
    """One batch could not be made. The pipeline has moved past it, and can go on.

    `failures` has an error for each of its samples that failed.
    """

    failures: Sequence[Error] = ()


class SampleWarning(UserWarning):
    """A sample was skipped or replaced, or decoded though damaged. Each is reported once."""
