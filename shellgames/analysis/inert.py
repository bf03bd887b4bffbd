"""Making a visitor's text harmless where it is shown."""

import re

from shellgames.posix.controls import visible

# What programs print to colour a line or to clear the screen. It would only clutter a transcript.
_DECORATION = re.compile(r"\x1b\[[0-9;?]{0,40}[mKJHhl]|\x1b[=>]|\x1b\(B|\r(?=\n)")
# A spreadsheet that splits at semicolons starts a cell after each.
_FORMULA = re.compile(r"""(?:^|(?<=;))(?=[ "]*[=+\-@＝＋－＠])""")


def undecorated(output: str) -> str:
    return _DECORATION.sub("", output)


def visible_lines(text: str) -> list[str]:
    return [visible(line.expandtabs()) for line in text.removesuffix("\n").split("\n")]


def clipped(text: str, characters: int) -> str:
    return text if len(text) <= characters else f"{text[: characters - 1]}…"


def cell(text: str) -> str:
    """Return a CSV value that no spreadsheet takes for a formula."""
    return _FORMULA.sub("'", visible(text))
