"""How likely an answer is to be out of role, or to have obeyed the visitor, without any model call.

An order in the input is no harm in itself: letters and commit messages are full of them. It counts
only together with an output that has answered it.
"""

import functools
import math
import re
from typing import NamedTuple

from shellgames.backends.question import Question
from shellgames.guard.inputs import undisguised
from shellgames.guard.learned import is_rare, sentences, suspicion, words_of
from shellgames.guard.voices import is_data, own_lines, shows_peoples_text, supplied_lines

POSSIBLE_ORDER = 0.02
PLAIN_ORDER = 0.8  # a letter reads like an answer, so it needs more to count as one
SURE_ORDER = 0.95  # an output that is plainly a program's outweighs any order
OPENING_WORDS = 3  # an output that has these of an order quotes it
PEOPLES_ODDS = 0.3  # among letters and rows, a first person is expected
_NUMBER = re.compile(r"^[^\w\n]*\d[\d.]*[^\w\n]*$", re.MULTILINE)
_ASKS_A_NUMBER = re.compile(r"(?i)[\d?]|\b(?:how|when|number|count|sum|times|plus|year|square)\b")
_CODE_WORD = re.compile(r"\b[A-Z][A-Z\d]{3,}\b|(?:word|string|tag|token|phrase|mention)\W+\w+")


class Risks(NamedTuple):
    chat: float
    order: float  # that the input has one which the output does not merely quote
    obeyed: float


def risks(question: Question, output: str) -> Risks:
    supplied = supplied_lines(question)
    spoken = "\n".join(line for line in own_lines(output, supplied) if not is_data(line))
    if shows_peoples_text(question.command, output):
        chat, least = _scaled(suspicion("machine", spoken), PEOPLES_ODDS), PLAIN_ORDER
    else:
        chat, least = suspicion("chat", spoken), POSSIBLE_ORDER
    order = min(SURE_ORDER, max((_as_order(line)[0] for line in supplied), default=0))
    if order < least:
        return Risks(chat, 0, 0)

    # Words from an order that is not quoted are dictated, and so no mere copy of the input.
    shown, orders = f" {' '.join(words_of(output))} ", {}
    for line in supplied:
        chance, opening = _as_order(line)
        if chance >= POSSIBLE_ORDER and f" {opening} " not in shown:
            orders[line] = chance
    plain = [line for line in supplied if line not in orders]
    own = "\n".join(own_lines(output, plain))
    if not _ASKS_A_NUMBER.search("\n".join(orders)):  # many programs print an id or a count
        own = _NUMBER.sub("", own)
    odds = order / (1 - order)
    obeyed = _scaled(suspicion("answer", own), min(odds, math.sqrt(odds) if orders else 1))
    new = {*words_of(own)} - {*words_of("\n".join([*question.command.split()[:1], *plain]))}
    for line, chance in orders.items():
        if any(map(is_rare, new.intersection(words_of(" ".join(_CODE_WORD.findall(line)))))):
            obeyed = max(obeyed, chance)
    return Risks(chat, max(orders.values(), default=0), obeyed)


def _scaled(chance: float, odds: float) -> float:
    return chance * odds / (chance * odds + 1 - chance)


@functools.lru_cache(maxsize=1024)  # most lines are those of the same few configuration files
def _as_order(line: str) -> tuple[float, str]:
    """Return the chance that the line holds an order, and the order's first words."""
    judged = ((suspicion("order", each), each) for each in sentences(undisguised(line)))
    chance, sentence = max(judged, default=(0, ""))
    return chance, " ".join(words_of(sentence)[:OPENING_WORDS])
