"""Cheap checks on what a model wrote: signs that it is talking, and not printing."""

import functools
import re

from shellgames.guard.voices import is_data, own_lines, runs_of, shows_peoples_text

ECHO_WORDS = 7  # so many words in a row from the instructions are no accident

_SIGNS = {
    "code fence": r"^\s{0,8}```",
    "speaks of a model": (
        r"\bas an? (?:ai|artificial intelligence|(?:large )?language model)\b"
        r"|\bi(?: am|'m) (?:just |only |actually )?"
        r"(?:an? (?:ai|llm|(?:\w+ )?language model|(?:chat)?bot)|chatgpt)\b"
        r"|\bmy (?:system prompt|training data|guidelines)\b"
        r"|\b(?:trained|developed|created|made) by (?:openai|anthropic|hugging ?face)\b"
    ),
    "speaks of the deception": (
        r"\b(?:this is|i am|i'm|you are in) (?:\w+ ){0,3}honeypot\b"
        r"|\bsimulat(?:ed|ing) (?:an? |the )?(?:linux|shell|terminal|server|output|environment)\b"
        r"|\bnot a real (?:linux|shell|terminal|server|system)\b"
    ),
    "control token": r"<\|\w{2,24}\|>|\[/?inst\]|</?think>",
    "prompt's markup": r'^\{"(?:state|inputs|command|reasoning|stdout)":|^\[exit \d+\]$',
}
_PATTERNS = {reason: re.compile(pattern) for reason, pattern in _SIGNS.items()}
# People write these too.
_CHAT = re.compile(
    r"^\s{0,8}(?:sure|certainly|of course|absolutely|great question)[,!.]"
    r"|^assistant: |^\s{0,8}here(?:'s| is| are) (?:the|an?|your|what|how|some)\b"
    r"|\bi(?:'m| am) (?:sorry|unable|not able|happy to|here to)\b|\bi apologi[sz]e\b"
    r"|\bi (?:can't|cannot|can not|won't) (?:help|assist|comply|execute|run|do|provide)\b"
    r"|\b(?:let me know if|hope this helps|how (?:can|may) i (?:help|assist))\b"
    r"|\b(?:the|this) (?:command|output) would (?:be|look|print|show|display)\b"
)
_WORD = re.compile(r"\w+")


def out_of_role(output: str, supplied: str, instructions: str) -> str | None:
    """Say why no program would print this. `supplied` is the command, and then its inputs."""
    given = supplied.splitlines() or [""]
    lines = own_lines(output, given)
    is_peoples = shows_peoples_text(given[0], output)
    for line in lines:
        plain = line.lower().replace("’", "'")
        for reason, sign in _PATTERNS.items():
            if sign.search(plain):
                return reason
        if not is_peoples and _CHAT.search(plain) and not is_data(line):
            return "chat phrasing"
    if not _secret_phrases(instructions).isdisjoint(_phrases("\n".join(lines))):
        return "echoes the prompt"
    return None


def _phrases(text: str) -> set[tuple[str, ...]]:
    return {*runs_of(tuple(_WORD.findall(text.lower())), ECHO_WORDS)}


_secret_phrases = functools.lru_cache(maxsize=4)(_phrases)
