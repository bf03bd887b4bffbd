"""Fixed values that stand in a prompt for those of one decoy host.

Equal questions on different hosts then make equal prompts, and share one cached answer. The true
values are filled in each time that the answer is served. Times have no placeholders: a model
computes with them, and its results cannot be mapped back.
"""

import re
import zlib
from collections.abc import Iterable, Mapping

HOST_NAME = "vmhost47"
ADDRESS = "10.213.77.41"
VISITOR = "198.51.100.73"
PIDS_PER_SERVICE = 10


def first_pid(service: str) -> int:
    return 31_000 + zlib.crc32(service.encode("utf-8", "replace")) % 900 * PIDS_PER_SERVICE


class Placeholders:
    """`words` goes from placeholder to truth. `supplied` is the visitor's own text."""

    def __init__(self, words: Mapping[str, str], supplied: str) -> None:
        # A visitor who types a placeholder must not see it turn into something else.
        self._words = {word: true for word, true in words.items() if word not in supplied}
        self._true = words

    def shown(self, word: str) -> str:
        """Return what a prompt says for this placeholder."""
        return word if word in self._words else self._true[word]

    def mask(self, text: str, placeholders: Iterable[str]) -> str:
        """Put these placeholders in the place of their true values."""
        return _replace(
            text, {self._words[word]: word for word in placeholders if word in self._words}
        )

    def fill(self, text: str) -> str:
        return _replace(text, self._words)


def _replace(text: str, words: Mapping[str, str]) -> str:
    present = [re.escape(word) for word in words if word and word in text]
    if not present:
        return text
    return re.sub(rf"(?<![\w.-])(?:{'|'.join(present)})(?![\w-])", lambda m: words[m[0]], text)
