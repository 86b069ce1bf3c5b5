"""Errors worded for people. Anything else that is raised is a bug."""

BUG = "mayirun hit a bug; try again, and report the error in its terminal if it recurs."


class Refusal(Exception):
    """Something cannot be done. The message is shown as it is, so it says why and names the fix."""


class NotFound(Refusal):
    """The thing does not exist, or belongs to someone else."""


class Conflict(Refusal):
    """The request was made for a state that has since changed."""


class TooLarge(Refusal):
    """A stated limit would be passed."""


class Forbidden(Refusal):
    """It is for the owner to do."""


class Busy(Refusal):
    """A limit on how much may go on at once, or how often, has been reached."""
