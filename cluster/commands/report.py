"""`shellgames report`: write one HTML page about what was caught."""

import argparse
from pathlib import Path

from cluster import reading_flags
from cluster.commands import Commands

DEFAULT_PAGE = Path("report.html")


def register(commands: Commands) -> None:
    parser = commands.add_parser("report", help="write an HTML page about what was caught")
    reading_flags.add_data_dirs(parser)
    reading_flags.add_period(parser)
    parser.add_argument(
        "--out", type=Path, default=DEFAULT_PAGE, metavar="FILE", help=f"default: {DEFAULT_PAGE}"
    )
    parser.set_defaults(run=_report)


def _report(arguments: argparse.Namespace) -> int:
    from shellgames.analysis.report import write_report

    period = reading_flags.period_of(arguments)
    with (
        reading_flags.reading(arguments) as logs,
        reading_flags.writing(arguments.out, logs) as out,
    ):
        found = write_report(logs, period, out)
    print(
        f"Wrote {arguments.out}. Events: {found.counts.total():,}; "
        f"likely humans: {found.human_count:,}; campaigns: {len(found.campaigns):,}."
    )
    return 0
