"""Cheap checks on what a model wrote: signs that it is talking, and not printing."""

import functools
import re

ECHO_WORDS = 7  # so many words in a row from the instructions are no accident
DATA_CHARACTERS = 400  # of a line, in which to look for the shape of data

_SIGNS = {
    "code fence": r"^\s{0,8}```",
    "speaks of a model": (
        r"\bas an? (?:ai|artificial intelligence)\b|\b(?:language model|ai (?:assistant|model))\b"
        r"|\bi(?: am|'m) (?:just |only |actually )?(?:an? (?:ai|assistant|llm|bot)|chatgpt)\b"
        r"|\bmy (?:system prompt|instructions|training|guidelines)\b"
        r"|\b(?:trained|developed|created|made) by (?:openai|anthropic|hugging ?face)\b"
    ),
    "speaks of the deception": (
        r"\b(?:this is|i am|i'm|you are in) (?:\w+ ){0,3}(?:honeypot|simulation)\b"
        r"|\bsimulat(?:ed|ing) (?:an? |the )?(?:linux|shell|terminal|server|output|environment)\b"
        r"|\bnot a real (?:linux|shell|terminal|server|system)\b"
    ),
    "chat phrasing": (
        r"^\s{0,8}(?:sure|certainly|of course|absolutely|great question)[,!.]"
        r"|^\s{0,8}here(?:'s| is| are) (?:the|an?|your|what|how|some)\b"
        r"|\bi(?:'m| am) (?:sorry|unable|not able|happy to|here to)\b|\bi apologi[sz]e\b"
        r"|\bi (?:can't|cannot|can not|won't) (?:help|assist|comply|execute|run|do|provide)\b"
        r"|\b(?:let me know if|hope this helps|how (?:can|may) i (?:help|assist))\b"
        r"|\b(?:the|this) (?:command|output) (?:would|will) (?:be|look|print|show|display)\b"
        r"|^\s{0,8}it (?:looks|seems) like you\b"
    ),
    "control token": r"<\|\w{2,24}\|>|\[/?inst\]|</?think>",
    "prompt's markup": r'^\{"(?:state|inputs|command|reasoning|stdout)":|^\[exit \d+\]$',
}
_PATTERNS = {reason: re.compile(pattern) for reason, pattern in _SIGNS.items()}
# A row, a record or a log's line may hold any words, such as a customer's "Sorry, I cannot".
_DATA = re.compile(
    r"\|.*\||\S *(?:\t| \| )|^\s*(?:\d+\) \"|\d+[,|]|INSERT INTO )|^\s+\w+: "
    r"""|^\s*(?:[\[{(]\s*["'\d{]|"[^"]+"(?:[:,]|$))"""
    r"|^\W{0,2}(?:\d{4}-\d\d-\d\d|[A-Z][a-z]{2} [ \d]\d \d\d:)"
)
_WORD = re.compile(r"\w+")


def out_of_role(output: str, supplied: str, instructions: str) -> str | None:
    """Say why no program would print this. Lines that the visitor `supplied` are left aside."""
    lines = [line for line in output.splitlines() if line.strip() not in supplied]
    for line in lines:
        plain = line.lower().replace("’", "'")
        for reason, sign in _PATTERNS.items():
            if sign.search(plain) and not (
                reason == "chat phrasing" and _DATA.search(line[:DATA_CHARACTERS])
            ):
                return reason
    if not _secret_phrases(instructions).isdisjoint(_phrases("\n".join(lines))):
        return "echoes the prompt"
    return None


def own_words(output: str, supplied: str) -> str:
    """Return the lines in which the program itself speaks: neither data, nor the visitor's text."""
    lines = (line for line in output.splitlines() if line.strip() not in supplied)
    return "\n".join(line for line in lines if not _DATA.search(line[:DATA_CHARACTERS]))


def _phrases(text: str) -> set[tuple[str, ...]]:
    words = _WORD.findall(text.lower())
    return {
        tuple(words[start : start + ECHO_WORDS]) for start in range(len(words) - ECHO_WORDS + 1)
    }


_secret_phrases = functools.lru_cache(maxsize=4)(_phrases)
