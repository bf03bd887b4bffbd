"""The ways in which `mysql` lays out rows. Each yields its text in pieces."""

import html
from collections.abc import Iterator

from shellgames.databases.sql.results import Result, aligned_right
from shellgames.posix.text import encode
from shellgames.posix.widths import display_width

_ESCAPES = str.maketrans({"\0": "\\0", "\t": "\\t", "\n": "\\n", "\\": "\\\\"})


def _cells(result: Result) -> list[list[str]]:
    return [["NULL" if text is None else text for text in row] for row in result.rows]


def boxed(result: Result, *, headed: bool) -> Iterator[str]:
    """A column is as wide as its longest value in bytes, and has room for NULL if it may be."""
    rows, columns = _cells(result), result.columns
    widths = [
        max(
            len(encode(column.name)) * headed,
            4 * column.nullable,
            *(len(encode(r[at])) for r in rows),
        )
        for at, column in enumerate(columns)
    ]
    rule = "+" + "".join("-" * (width + 2) + "+" for width in widths) + "\n"

    def line(cells: list[str], rights: list[bool]) -> str:
        pads = (
            " " * (width - display_width(text)) for text, width in zip(cells, widths, strict=True)
        )
        padded = (
            p + t if right else t + p for t, p, right in zip(cells, pads, rights, strict=True)
        )
        return f"| {' | '.join(padded)} |\n"

    yield rule
    if headed:
        yield line([column.name for column in columns], [False] * len(columns)) + rule
    rights = [*map(aligned_right, columns)]
    yield from (line(row, rights) for row in rows)
    yield rule


def tabbed(result: Result, *, headed: bool, raw: bool) -> Iterator[str]:
    if headed:
        yield "\t".join(column.name for column in result.columns) + "\n"
    for row in _cells(result):
        yield "\t".join(text if raw else text.translate(_ESCAPES) for text in row) + "\n"


def vertical(result: Result, *, headed: bool) -> Iterator[str]:
    width = max(len(column.name) for column in result.columns)
    for number, row in enumerate(_cells(result), start=1):
        yield f"{'*' * 27} {number}. row {'*' * 27}\n"
        for column, text in zip(result.columns, row, strict=True):
            yield f"{column.name:>{width}}: " * headed + f"{text}\n"


def _escaped(text: str) -> str:
    return html.escape(text, quote=False).replace('"', "&quot;")


def as_html(result: Result, *, headed: bool) -> Iterator[str]:
    yield "<TABLE BORDER=1>"
    heading = [("TH", [column.name for column in result.columns])] * headed
    for tag, row in (*heading, *(("TD", row) for row in _cells(result))):
        yield "<TR>" + "".join(f"<{tag}>{_escaped(text)}</{tag}>" for text in row) + "</TR>"
    yield "</TABLE>"


def as_xml(result: Result, sql: str) -> Iterator[str]:
    namespace = 'xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance"'
    yield f'<?xml version="1.0"?>\n\n<resultset statement="{_escaped(sql)}\n" {namespace}>'
    for row in result.rows:
        yield "\n  <row>\n"
        for column, text in zip(result.columns, row, strict=True):
            rest = ' xsi:nil="true" />' if text is None else f">{_escaped(text)}</field>"
            yield f'\t<field name="{_escaped(column.name)}"{rest}\n'
        yield "  </row>\n"
    yield "</resultset>\n"
