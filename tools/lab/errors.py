"""What the lab raises."""


class LabError(Exception):
    """The lab could not do what was asked."""


class MissingPrerequisite(LabError):
    """This machine cannot run a lab. The message is one line."""


class CommandFailed(LabError):
    """A command on a node exited with an error."""


class TimedOut(LabError, AssertionError):
    """A condition did not come true in time. In a test, that is a failure."""
