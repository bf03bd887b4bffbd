"""`!!`, `!$`, `^old^new` and the rest of history expansion."""

import posixpath
import re

from shellgames.posix.errors import Killed
from shellgames.shell.errors import ShellError
from shellgames.shell.history import History
from shellgames.shell.limits import HISTORY_LINE_CHARACTERS
from shellgames.shell.quoting import single_quoted

EXPANSIONS = 64  # in one line
_LANDMARK = re.compile(
    r"""\\.|\$!|\$\{!|\$\([^"'!)]{0,256}'[^']*'|\[!(?=[^\]]*+\])|(?<!\S)#|['"!]""", re.DOTALL
)
_EVENT = re.compile(
    r"""!(?:([!#])|(-?[0-9]{1,9})|\?([^?\n]*)\??|(?=[:$^*%])|([^\s:$^*%;&|()<>"'`]+))"""
)
_WORDS = re.compile(r":([0-9]{1,9}|[$^])?(-([0-9]{1,9}|\$)?|\*)?(?<!:)|([$^*])")
_MODIFIER = re.compile(
    r":([htrepqx])|:([gaG]?)(?:&|s(.)((?:\\.|(?!\3).)*+)(?:\3((?:\\.|(?!\3).)*+)\3?)?)"
)
_FOUND_WORD = re.compile(r":?%")
_AMPERSAND = re.compile(r"\\&|&")
_WORD = re.compile(r"""[0-9]*[<>]+&?[0-9]*|&&|\|\||[;&|()]|(?:\\.|'[^']*'|"[^"]*"|[^\s;&|()<>])+""")


def expand_history(
    history: History, line: str, quote: str = "", *, extglob: bool = False
) -> tuple[str, bool]:
    """Return the line, and whether it is only to be shown. It may start inside a `quote`."""
    if line.startswith("^"):
        line = f"!!:s{line}"
    if "!" not in line or len(line) > HISTORY_LINE_CHARACTERS:
        return line, False
    pieces: list[str] = []
    copied = position = 0
    show_only = False
    while landmark := _LANDMARK.search(line, position):
        mark, position = landmark[0], landmark.end()
        if mark in ("'", '"') and quote in ("", mark):
            quote = "" if quote else mark
        elif mark == "#" and not quote:
            break
        elif mark == "!" and quote != "'" and line[position : position + 1] not in "=":
            if line.startswith(tuple(";&|<>)" + "(" * (not extglob)), position) and not quote:
                raise ShellError("!: event not found")
            if not (event := _EVENT.match(line, landmark.start())):
                continue
            so_far = "".join(pieces) + line[copied : event.start()]
            found = so_far[:HISTORY_LINE_CHARACTERS] if event[1] == "#" else _find(history, event)
            text, position = _select_words(found, line, event.end())
            if mention := _FOUND_WORD.match(line, event.end()):
                words = [word for word in _WORD.findall(found) if history.search in word]
                text, position = "".join(words[-1:]), mention.end()
            for _ in range(EXPANSIONS):
                if not (modifier := _MODIFIER.match(line, position)):
                    break
                text, position = _modified(history, text, modifier), modifier.end()
                show_only |= modifier[1] == "p"
            if line.startswith(":", position):
                raise ShellError(
                    f"{line[position + 1 : position + 2]}: unrecognized history modifier"
                )
            pieces += [line[copied : event.start()], text]
            copied = position
            if len(pieces) > 2 * EXPANSIONS:
                raise Killed
    return "".join(pieces) + line[copied:], show_only


def _find(history: History, event: re.Match[str]) -> str:
    _, number, inside, prefix = event.groups()
    lines, history.search = history.lines, inside or history.search
    if number:
        index = int(number) + (len(lines) if number[0] == "-" else -history.first_number)
        found = lines[index : index + 1] if index >= 0 else ()
    else:
        found = tuple(
            each for each in lines if each.startswith(prefix or "") and (inside or "") in each
        )
    if not found:
        raise ShellError(f"{event[0]}: event not found")
    return found[-1]


def _select_words(text: str, line: str, position: int) -> tuple[str, int]:
    if not (match := _WORDS.match(line, position)):
        return text, position
    words = _WORD.findall(text)
    last = len(words) - 1
    places = {"^": 1, "$": last}
    first, span, end = (match[4], None, None) if match[4] in places else match.group(1, 2, 3)
    if not first and "*" in (span, match[4]):
        return " ".join(words[1:]), match.end()
    start = places[first] if first in places else int(first or 0)
    stop = {None: start, "*": last, "-": last - 1, "-$": last}.get(
        span, int(end.strip("$") or 0) if end else 0
    )
    if not start <= stop <= last:
        raise ShellError(f"{match[0]}: bad word specifier")
    return " ".join(words[start : stop + 1]), match.end()


def _modified(history: History, text: str, modifier: re.Match[str]) -> str:
    if not (letter := modifier[1]):
        return _substituted(history, text, modifier)[:HISTORY_LINE_CHARACTERS]
    stem, extension = posixpath.splitext(text)
    head, slash, tail = text.rpartition("/")
    results = {"h": head if slash else text, "t": tail, "r": stem, "e": extension or text}
    results |= {"q": single_quoted(text), "x": " ".join(map(single_quoted, text.split(" ")))}
    return results.get(letter, text)[:HISTORY_LINE_CHARACTERS]


def _substituted(history: History, text: str, modifier: re.Match[str]) -> str:
    _, scope, mark, old, new = modifier.groups()
    if mark:
        old, new = ((each or "").replace(f"\\{mark}", mark) for each in (old, new))
        history.substitution = old or history.substitution[0] or history.search, new
    old, new = history.substitution
    if not old:
        raise ShellError(f"{modifier[0]}: no previous substitution")
    if old not in text:
        raise ShellError(f"{modifier[0]}: substitution failed")
    if (len(new) + new.count("&") * len(old)) * text.count(old) > HISTORY_LINE_CHARACTERS << 6:
        raise Killed
    new = _AMPERSAND.sub(lambda match: old if match[0] == "&" else "&", new)
    if scope == "G":
        return " ".join(word.replace(old, new, 1) for word in text.split(" "))
    return text.replace(old, new, -1 if scope else 1)
