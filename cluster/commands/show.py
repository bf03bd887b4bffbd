"""`shellgames show`: print a session's transcript and the files that it changed."""

import argparse

from cluster import reading_flags
from cluster.commands import Commands
from shellgames.analysis.plain_text import transcript_lines
from shellgames.analysis.transcript import transcripts


def register(commands: Commands) -> None:
    parser = commands.add_parser("show", help="print a session's transcript and changed files")
    parser.add_argument(
        "id", metavar="ID", help="a connection's or a view's id, or the start of one"
    )
    reading_flags.add_data_dirs(parser)
    parser.set_defaults(run=_show)


def _show(arguments: argparse.Namespace) -> int:
    with reading_flags.reading(arguments) as logs:
        for index, transcript in enumerate(transcripts(logs.of_sessions(logs.named(arguments.id)))):
            print("\n" * bool(index) + "\n".join(transcript_lines(transcript)))
    return 0
