"""`shellgames report`: write one HTML page about what was caught."""

import argparse
from pathlib import Path

from cluster.commands import Commands, _reading

DEFAULT_PAGE = Path("report.html")


def register(commands: Commands) -> None:
    parser = commands.add_parser("report", help="write an HTML page about what was caught")
    _reading.add_data_dirs(parser)
    _reading.add_period(parser)
    _reading.add_geography(parser)
    parser.add_argument(
        "--out", type=Path, default=DEFAULT_PAGE, metavar="FILE", help=f"default: {DEFAULT_PAGE}"
    )
    parser.set_defaults(run=_report)


def _report(arguments: argparse.Namespace) -> int:
    from shellgames.analysis.report import write_report

    period, geography = _reading.period_of(arguments), _reading.geography_of(arguments)
    with (
        _reading.indexed(arguments) as index,
        _reading.writing(arguments.out, index) as out,
    ):
        found = write_report(index, period, geography, out)
    print(
        f"Wrote {arguments.out}. Events: {found.events:,}; sessions with something new: "
        f"{found.novel_count:,}; likely humans: {found.human_count:,}; "
        f"campaigns: {found.campaign_count:,}."
    )
    return 0
