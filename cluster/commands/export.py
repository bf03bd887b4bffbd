"""`shellgames export`: write indicators, or transcripts that can be shared."""

import argparse
import json

from cluster import reading_flags
from cluster.commands import Commands
from shellgames.analysis import indicators
from shellgames.analysis.masking import Mask
from shellgames.analysis.transcript import transcripts

_WRITERS = {"csv": indicators.write_csv, "json": indicators.write_json}


def register(commands: Commands) -> None:
    parser = commands.add_parser("export", help="write indicators, or masked transcripts")
    kinds = parser.add_subparsers(required=True, metavar="WHAT")

    found = kinds.add_parser("indicators", help="addresses, URLs, hashes and keys")
    reading_flags.add_data_dirs(found)
    reading_flags.add_period(found)
    found.add_argument("--format", choices=_WRITERS, help="default: csv, or json for a .json FILE")
    reading_flags.add_out(found)
    found.set_defaults(run=_indicators)

    told = kinds.add_parser("transcripts", help="one JSON object a session, with addresses masked")
    reading_flags.add_data_dirs(told)
    reading_flags.add_selection(told)
    reading_flags.add_out(told)
    told.set_defaults(run=_transcripts)


def _indicators(arguments: argparse.Namespace) -> int:
    period = reading_flags.period_of(arguments)
    is_json = arguments.out and arguments.out.suffix.lower() == ".json"
    write = _WRITERS[arguments.format or ("json" if is_json else "csv")]
    with (
        reading_flags.reading(arguments) as logs,
        reading_flags.writing(arguments.out, logs) as out,
    ):
        write(indicators.collect(logs.during(period)), out)
    return 0


def _transcripts(arguments: argparse.Namespace) -> int:
    selection, mask = reading_flags.selection_of(arguments), Mask()
    with (
        reading_flags.reading(arguments) as logs,
        reading_flags.writing(arguments.out, logs) as out,
    ):
        for transcript in transcripts(logs.of_sessions(each.id for each in selection.apply(logs))):
            out.write(f"{json.dumps(mask.transcript(transcript))}\n")
    return 0
