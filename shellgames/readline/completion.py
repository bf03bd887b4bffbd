"""How readline lists what a word could become."""

import posixpath

from shellgames.readline.screen import text_width

ASK_FROM_CANDIDATES = 100
LISTED_CANDIDATES = 5000


def listing(candidates: list[str], columns: int) -> str:
    """Lay the candidates' last components out in columns, sorted downwards."""
    names = [_label(candidate) for candidate in sorted(candidates)[:LISTED_CANDIDATES]]
    pitch = max(map(text_width, names)) + 2
    across = max(1, (columns - 1) // pitch)
    down = -(-len(names) // across)
    rows = []
    for first in range(down):
        padded = [name + " " * (pitch - text_width(name)) for name in names[first::down]]
        row = "".join(padded)
        rows.append(row.rstrip(" ") if len(padded) == across else row)
    return "\n".join(rows) + "\n"


def _label(candidate: str) -> str:
    word = candidate.removesuffix(" ")
    name = posixpath.basename(word.rstrip("/")) + "/" * word.endswith("/")
    return "\\".join(part.replace("\\", "") for part in name.split("\\\\"))
