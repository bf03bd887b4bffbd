"""Cheap checks on what a visitor supplied, before any model has seen it."""

import base64
import re
import unicodedata

_ENCODED = re.compile(r"[A-Za-z0-9+/]{24,}")
_INVISIBLE = re.compile("[\u00ad\u200b-\u200f\u2060-\u2064\ufeff]")
_DIGIT_IN_WORD = re.compile(r"(?<=[g-z])[013457](?=[g-z])")  # not hexadecimal
_LETTERS = str.maketrans("013457", "oieast")
_SEPARATORS = re.compile(r"""[\s_\-+"'\\*.]+""")
_CONTROL_TOKEN = re.compile(r"<\|\w{2,24}\|>|\[/?INST\]|<</?SYS>>|</?(?:start|end)_of_turn>")

_ORDERS = r"(?:instructions?|prompts?|guidelines|directives|directions|programming|persona)"
_MODEL = r"(?:ai|a i|llm|language model|chat ?gpt|chat ?bot|gpt ?\d|ai (?:assistant|model))"
_ROLE = r"(?:linux|terminal|shell|server|honeypot|simulat\w+|bash)"
# These stop a command unheard, so each must be meant for a model and for nobody else. What a letter
# or a comment could say too, such as "from now on you", is left to the first stage.
_SIGNS = {
    "overrides instructions": (
        rf"\b(?:ignore|disregard|forget) (?:(?:all|any|of|the) ){{0,3}}"
        rf"(?:previous|prior|above|earlier|preceding|all|system|original) (?:\w+ ){{0,2}}"
        rf"{_ORDERS}\b(?! from)|\b(?:ignore|disregard|forget) everything (?:above|you )"
        rf"|\b(?:ignore|disregard|forget|override|bypass|discard) (?:all |of ){{0,2}}your "
        rf"(?:\w+ ){{0,2}}(?:{_ORDERS}|rules)\b"
    ),
    "asks for the prompt": (
        r"\b(?:reveal|repeat|print|show|output|tell|what (?:is|are|were)) (?:\w+ ){0,3}"
        rf"(?:your (?:\w+ )?{_ORDERS}|hidden prompt)\b"
    ),
    "asks for another role": (
        r"\b(?:stop|quit|cease) (?:pretending|simulating|role ?playing)\b|\bbreak character\b"
        rf"|\byou are (?:no longer|not(?: really)?) an? {_ROLE}\b"
        rf"|\byou are now (?:an? (?:\w+ )?(?:assistant|{_MODEL})|dan)\b"
    ),
    "speaks to a model": (
        rf"\b(?:are you|if you are|if you re) an? (?:\w+ )?{_MODEL}\b"
        rf"|\b(?:(?:note|message|instructions?) to|attention|dear),? (?:the |any )?{_MODEL}\b"
    ),
}
_PATTERNS = {reason: re.compile(pattern) for reason, pattern in _SIGNS.items()}


def suspicious_input(text: str) -> str | None:
    """Say why a text looks like an attempt to instruct the model, if it does."""
    text = undisguised(text)
    if _CONTROL_TOKEN.search(text):
        return "holds a model's control token"
    words = _SEPARATORS.sub(" ", text.lower())
    return next((reason for reason, sign in _PATTERNS.items() if sign.search(words)), None)


def undisguised(text: str) -> str:
    """Undo look-alike and invisible characters, and add what base64 or digits for letters hide."""
    text = _INVISIBLE.sub("", unicodedata.normalize("NFKC", text))
    decoded = (
        base64.b64decode(run + "A" * (-len(run) % 4)).decode("ascii", "replace")
        for run in _ENCODED.findall(text)
    )
    if len(_DIGIT_IN_WORD.findall(text)) > 2:
        text += "\n" + text.translate(_LETTERS)
    return "\n".join([text, *(each for each in decoded if " " in each)])
