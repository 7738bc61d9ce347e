"""A rule's earlier results, written out in a query, are there at just the times at which they were recorded."""

from random import Random

from remediator.analysis.backtest.literals import substituted
from remediator.analysis.backtest.rules import Rule
from remediator.analysis.backtest.spans import from_samples
from tests.catalog.promtool import expect, run

STEP, STEPS = 30, 260


def test_a_result_that_comes_and_goes_takes_few_conditions_and_keeps_its_times():
    chance, source = Random(7), Rule("gpu_remediator:flicker", "", {})
    recorded = {
        node: {at * STEP: chance.choice(values) for at in range(STEPS) if chance.random() < share}
        for node, share, values in (("a", 0.5, [1]), ("b", 0.8, [2, 3]), ("c", 0.01, [1]))
    }
    spans = [((("node", node),), from_samples(it.items(), STEP, exact=True)) for node, it in recorded.items()]
    first, last = 7 * STEP, (STEPS - 3) * STEP
    query = substituted(Rule("", source.metric, {}), [source], lambda *_: spans, (first, last), STEP)
    assert query.count("time()") < 30
    expected = [
        expect(query, f"{at + between}s", [({"node": node}, it[at]) for node, it in recorded.items() if at in it])
        for at in range(first, last, STEP)
        for between in (0, 11)
    ]
    assert run([], expected, evaluation="1h") == ""
