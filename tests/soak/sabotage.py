"""`python -m tests.soak.sabotage GATE,GATE serve ...` runs the controller without those gates."""

import sys

from remediator.cli import main
from remediator.core import admit, attempt, gates, marking, marks, pursuit


def _without(gate):
    for module in (pursuit, attempt):
        module.BEFORE_CORDON = [each for each in module.BEFORE_CORDON if each is not gate]
        module.BEFORE_DISRUPTION = [each for each in module.BEFORE_DISRUPTION if each is not gate]


def _limit():
    admit._Books._no_room = lambda *_: None


def _drain():
    pursuit.drain = attempt.drain = lambda *_: None


def _ownership():
    def marked(node, repair, wanted):
        after = marks.marked(node, repair, wanted)
        return marks.replace(after, unschedulable=False) if node.isolated and not wanted.cordon else after

    marking.marked = marked


GATES = {
    "limit": _limit,
    "consent": lambda: _without(gates.consent),
    "hold": lambda: _without(gates.hold_label),
    "drain": _drain,
    "ownership": _ownership,
}

if __name__ == "__main__":
    for name in sys.argv.pop(1).split(","):
        GATES[name]()
    main()
