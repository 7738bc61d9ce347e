"""remediator backtest"""

from contextlib import closing
from pathlib import Path
from typing import Annotated

import typer

from remediator.cli.analysis import Form, From, Output, Since, TableName, To, check_table, checked_input, progress, show
from remediator.cli.common import BAD_INPUT, fail


def backtest(
    config: Annotated[Path | None, typer.Option(help="The config to try; by default the default one.")] = None,
    against: Annotated[Path | None, typer.Option(help="Another config. Only the difference is shown.")] = None,
    sweep: Annotated[
        str | None,
        typer.Option(help="Values of one threshold, like gpu-hot.limit=80,85,90. Put POOL: before it for one pool."),
    ] = None,
    rules: Annotated[Path | None, typer.Option(help="A rule file to use instead of the config's rules.")] = None,
    since: Since = None,
    start: From = None,
    end: To = None,
    prometheus: Annotated[str | None, typer.Option(help="This URL instead of the config's prometheus.url.")] = None,
    step: Annotated[str, typer.Option(help="The rules' evaluation interval.")] = "30s",
    answer_after: Annotated[str, typer.Option(help="How long people take to approve.")] = "15m",
    output: Output = Form.TABLE,
    table: TableName = None,
) -> None:
    """Show what a config would have done with the history that Prometheus holds. It only reads."""
    from datetime import UTC, datetime

    from remediator.analysis.backtest.run import DIFFERENCE_TABLES, REPLAY_TABLES, SWEEP_TABLES, Backtest
    from remediator.analysis.backtest.source import Source
    from remediator.analysis.backtest.sweep import Sweep
    from remediator.analysis.inputs import Period, duration_flag, prometheus_of, read_config
    from remediator.catalog import Catalog
    from remediator.clients.prometheus import PrometheusError

    if sweep and (against or rules):
        fail("--sweep varies the config's own rules, so it takes neither --against nor --rules", BAD_INPUT)
    check_table(table, SWEEP_TABLES if sweep else DIFFERENCE_TABLES if against else REPLAY_TABLES)
    with checked_input():
        period, new = Period.from_flags(since, start, end, datetime.now(UTC)), read_config(config)
        old = read_config(against, in_force=True) if against else None
        varied = Sweep.parse(sweep, Catalog(new)) if sweep else None
        timing = duration_flag("--step", step), duration_flag("--answer-after", answer_after)
        try:
            with closing(Source(prometheus_of(new, prometheus))) as source, progress("Reading history") as advance:
                test = Backtest(source, period, *timing, advance)
                document = test.sweep(new, varied) if varied else test.replay(new, rules, old)
        except PrometheusError as error:
            fail(str(error))
    show(document, output, table)
