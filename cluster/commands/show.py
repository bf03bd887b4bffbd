"""`shellgames show`: print a session's transcript and the files that it changed."""

import argparse
from collections import defaultdict

from cluster.commands import Commands, _reading
from shellgames.analysis.plain_text import story_lines
from shellgames.analysis.transcript import Transcript, transcripts


def register(commands: Commands) -> None:
    parser = commands.add_parser("show", help="print a session's transcript and changed files")
    parser.add_argument(
        "id", metavar="ID", help="a connection's or a view's id, or the start of one"
    )
    _reading.add_data_dirs(parser)
    _reading.add_geography(parser)
    parser.set_defaults(run=_show)


def _show(arguments: argparse.Namespace) -> int:
    geography = _reading.geography_of(arguments)
    stories: dict[str, list[Transcript]] = defaultdict(list)
    with _reading.indexed(arguments) as index:
        connections = index.named(arguments.id)
        told = transcripts(connections, index.entries(connections))
        for each in sorted(told, key=lambda each: each.connection.start):
            stories[each.connection.root or each.connection.id].append(each)
        for number, story in enumerate(stories.values()):
            print("\n" * bool(number) + "\n".join(story_lines(story, index.rules, geography)))
    return 0
