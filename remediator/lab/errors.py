class LabError(Exception):
    """The lab cannot do what was asked; the message says why."""


class BadRequest(LabError):
    """The cause is in what the user typed."""
