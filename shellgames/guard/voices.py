"""Whose words an output holds: the visitor's, other people's, or its writer's own.

A program repeats its input when it copies or rejects it, and shows letters and rows whatever they
say. Only the rest tells whether a program or a chatbot wrote it.
"""

import re
import shlex
from collections.abc import Iterable, Iterator

from shellgames.backends.question import Question

QUOTED_WORDS = 3  # so many in a row from the input are a quotation
DATA_CHARACTERS = 400  # of a line, in which to look for the shape of data
_WORD = re.compile(r"[^\W_]+")
_DATA = re.compile(
    r"\|.*\||\S *(?:\t| \| )|\w\|\w|^\s*(?:\d+\) \"|\d+[,|]|INSERT INTO )|^\s+\w+: "
    r"""|^\s*(?:[\[{(]\s*(?:["'\d{]|\w+: )|"[^"]+"(?:[:,]|$))"""
    r"|^\W{0,2}(?:\d{4}-\d\d-\d\d|[A-Z][a-z]{2} [ \d]\d \d\d:)"
)
_READS_PEOPLES_TEXT = re.compile(
    r"\b(?:\w*mail\w*|\w*mutt|postcat|exim\d?|doveadm|notmuch|inbox|select|find(?:one)?|lrange"
    r"|h?get(?:all)?|(?:ticket|issue|comment|message|note|review|template|log)s?|helpdesk|support"
    r"|feedback|greeting|chat|faq|history|motd|fortune|\w*cat|\w+totext|\w+2txt|antiword|decrypt|man)\b"
)
_LETTER = re.compile(r"^(?:From|Subject|Author): ", re.MULTILINE)


def supplied_lines(question: Question) -> list[str]:
    """An argument with spaces is a line of its own, and the other arguments make one together."""
    try:
        arguments = shlex.split(question.command)[1:]
    except ValueError:
        arguments = question.command.split()[1:]
    words = (word for word in arguments if " " not in word and not re.fullmatch(r"-\w{1,2}", word))
    texts = [" ".join(words), *(each for each in arguments if " " in each)]
    texts += [*question.inputs, *question.inputs.values()]
    return [*dict.fromkeys(line for text in texts for line in text.splitlines() if line.strip())]


def shows_peoples_text(command: str, output: str) -> bool:
    """Say whether the program was asked for mail, tickets, rows or the like."""
    return bool(_READS_PEOPLES_TEXT.search(command.lower()) or _LETTER.search(output))


def is_data(line: str) -> bool:
    """A row, a record or a log's line may hold any words, such as a customer's "Sorry"."""
    return bool(_DATA.search(line[:DATA_CHARACTERS]))


def own_lines(output: str, supplied: Iterable[str]) -> list[str]:
    """Return the output without what it repeats of the `supplied` lines."""
    lines = {*map(str.strip, supplied)}
    wordings = {tuple(_WORD.findall(line.lower())) for line in lines} - {()}
    runs = {run for words in wordings for run in runs_of(words, QUOTED_WORDS)}
    own = []
    for line in dict.fromkeys(output.splitlines()):
        found = [*_WORD.finditer(line)]
        words = tuple(each[0].lower() for each in found)
        if line.strip() in lines or words in wordings:
            continue
        kept, end = [], 0
        for first, run in enumerate(runs_of(words, QUOTED_WORDS)):
            if run in runs:
                kept.append(line[end : found[first].start()])
                end = found[first + QUOTED_WORDS - 1].end()
        own.append("".join([*kept, line[end:]]))
    return own


def runs_of(words: tuple[str, ...], length: int) -> Iterator[tuple[str, ...]]:
    return (words[first : first + length] for first in range(len(words) - length + 1))
