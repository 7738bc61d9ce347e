"""A clean reboot. The proof that it happened is the node's new boot ID, which only the controller can see."""

from remediator.node.attempt import Attempt, Outcome, Result

SYSTEMCTL_SECONDS = 120


def reboot(attempt: Attempt) -> Result:
    systemctl = attempt.host.find("systemctl")
    if not systemctl:
        return Result(Outcome.UNSUPPORTED, "the host has no systemctl")
    if refusal := attempt.refusal():
        return refusal
    # The machine may go down before systemctl returns.
    requested = Result(Outcome.DONE, "asked systemd to reboot")
    attempt.conclude(requested)
    requested.write_file()
    run = attempt.host.run(systemctl, "reboot", seconds=SYSTEMCTL_SECONDS)
    attempt.note(f"systemctl reboot {run}")
    # The shutdown itself may kill systemctl.
    if run.code is not None and run.code <= 0:
        return requested
    return Result(Outcome.FAILED, f"systemctl reboot {run}")
