"""Runs `remediator ...` as a kubelet would: again after each crash. SIGUSR1 has the running copy killed with SIGKILL.

Each copy is forked after the imports, which are most of what a start costs, and before anything has been read.
"""

import os
import signal
import sys

import remediator.web.server  # noqa: F401
from remediator.catalog import Catalog
from remediator.cli import main

Catalog()
SIGNALS = {signal.SIGUSR1, signal.SIGCHLD}
signal.pthread_sigmask(signal.SIG_BLOCK, SIGNALS)
while child := os.fork():
    # SIGCHLD also comes when the child is only stopped or continued.
    while not (ended := os.waitpid(child, os.WNOHANG))[0]:
        if signal.sigwait(SIGNALS) == signal.SIGUSR1:
            os.kill(child, signal.SIGKILL)
    if (code := os.waitstatus_to_exitcode(ended[1])) != -signal.SIGKILL:
        sys.exit(code)
signal.pthread_sigmask(signal.SIG_UNBLOCK, SIGNALS)
main()
