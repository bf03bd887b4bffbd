"""`shellgames export`: write indicators, techniques, transcripts or events for other tools."""

import argparse
import dataclasses
import json
from pathlib import Path

from cluster.commands import Commands, _reading
from shellgames.analysis.mentions import INDICATOR_TYPES
from shellgames.errors import OperatorError

FORMATS = ("csv", "json", "stix", "misp", "blocklist")


def register(commands: Commands) -> None:
    parser = commands.add_parser("export", help="write indicators, transcripts and more")
    kinds = parser.add_subparsers(required=True, metavar="WHAT")
    for name, summary, run in (
        ("indicators", "addresses, URLs, hashes, keys, pools and wallets", _indicators),
        ("navigator", "the techniques that were used, as a layer for ATT&CK Navigator", _navigator),
        ("transcripts", "one JSON object a session, with addresses masked", _transcripts),
        ("events", "the events as one Parquet file", _events),
    ):
        kind = kinds.add_parser(name, help=summary)
        _reading.add_data_dirs(kind)
        _reading.add_selection(kind)
        kind.set_defaults(run=run)
        if name == "events":
            kind.add_argument("--out", type=Path, default=Path("events.parquet"), metavar="FILE")
        else:
            _reading.add_out(kind)
    flag = kinds.choices["indicators"].add_argument
    flag("--logged-in", action="store_true", help="only from connections that logged in")
    flag("--format", type=str.lower, choices=FORMATS, help="default: csv, or json for a .json FILE")
    flag(
        "--type",
        dest="types",
        action="append",
        type=str.lower,
        choices=INDICATOR_TYPES,
        help="default: all, but source_ip alone in a block list",
    )


def _indicators(arguments: argparse.Namespace) -> int:
    from shellgames.analysis.indicators import collect
    from shellgames.analysis.sharing import WRITERS

    selection = dataclasses.replace(
        _reading.selection_of(arguments), without_login=not arguments.logged_in
    )
    is_json = arguments.out and arguments.out.suffix.lower() == ".json"
    form = arguments.format or ("json" if is_json else "csv")
    types = arguments.types or (["source_ip"] if form == "blocklist" else INDICATOR_TYPES)
    with (
        _reading.indexed(arguments) as index,
        _reading.writing(arguments.out, index) as out,
    ):
        WRITERS[form](collect(index, selection, types), out)
    return 0


def _navigator(arguments: argparse.Namespace) -> int:
    from shellgames.analysis.sharing import navigator_layer

    selection = _reading.selection_of(arguments)
    with (
        _reading.indexed(arguments) as index,
        _reading.writing(arguments.out, index) as out,
    ):
        layer = navigator_layer(selection.technique_counts(index), index.rules.by_id)
        out.write(f"{json.dumps(layer, indent=1)}\n")
    return 0


def _transcripts(arguments: argparse.Namespace) -> int:
    from shellgames.analysis.indicators import own_of
    from shellgames.analysis.masking import Mask
    from shellgames.analysis.transcript import transcripts

    selection = _reading.selection_of(arguments)
    with (
        _reading.indexed(arguments) as index,
        _reading.writing(arguments.out, index) as out,
    ):
        mask = Mask(own_of(index))
        for connections in selection.batches(index):
            for transcript in transcripts(connections, index.entries(connections)):
                out.write(f"{json.dumps(mask.transcript(transcript))}\n")
    return 0


def _events(arguments: argparse.Namespace) -> int:
    from shellgames.analysis.parquet import write_parquet

    selection = dataclasses.replace(_reading.selection_of(arguments), without_login=True)
    with _reading.indexed(arguments) as index:
        _reading.check_out(arguments.out, index)
        try:
            count = write_parquet(index, selection, arguments.out)
        except OSError as error:
            raise OperatorError(
                f"cannot write {arguments.out}: {error.strerror}; check --out"
            ) from None
    print(f"Wrote {count:,} events to {arguments.out}.")
    return 0
