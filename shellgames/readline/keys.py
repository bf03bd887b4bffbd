"""Cutting typed bytes into keys, and what readline binds each to."""

import re

TEXT_BYTES = 1024  # a run of plain text counts as one key, up to this length
PASTE_START, PASTE_END = b"\x1b[200~", b"\x1b[201~"

_KEY = re.compile(
    rb"[^\x00-\x1f\x7f]{1,%d}|\x1b\[[ -?]{0,32}+.|\x1bO.|\x1b[^\[O]|[\x16\x18].|[^\x16\x18\x1b]"
    % TEXT_BYTES,
    re.DOTALL,
)

_KEYS_BY_ACTION = {
    "accept": "\r \n",
    "go_to_start": "\x01 \x1b[H \x1bOH \x1b[1~ \x1b[7~",
    "go_to_end": "\x05 \x1b[F \x1bOF \x1b[4~ \x1b[8~",
    "go_left": "\x02 \x1b[D \x1bOD",
    "go_right": "\x06 \x1b[C \x1bOC",
    "go_word_left": "\x1bb \x1b[1;5D \x1b[1;3D \x1b[5D",
    "go_word_right": "\x1bf \x1b[1;5C \x1b[1;3C \x1b[5C",
    "erase": "\x7f \x08",
    "delete": "\x1b[3~",
    "delete_or_end": "\x04",
    "kill_to_end": "\x0b",
    "kill_to_start": "\x15 \x18\x7f",
    "kill_argument_left": "\x17",
    "kill_word_left": "\x1b\x7f \x1b\x08",
    "kill_word_right": "\x1bd \x1b[3;5~",
    "yank": "\x19",
    "yank_last_argument": "\x1b. \x1b_",
    "transpose": "\x14",
    "upper_case_word": "\x1bu",
    "lower_case_word": "\x1bl",
    "capitalize_word": "\x1bc",
    "undo": "\x1f \x18\x15",
    "clear_screen": "\x0c",
    "older": "\x10 \x1b[A \x1bOA",
    "newer": "\x0e \x1b[B \x1bOB",
    "oldest": "\x1b<",
    "newest": "\x1b>",
    "search": "\x12",
    "abort": "\x07",
    "complete": "\t",
    "ignore": "\x00 \x11 \x13 \x1a \x1c",
    "paste": PASTE_START.decode(),
}
ACTIONS = {
    key.encode(): action for action, keys in _KEYS_BY_ACTION.items() for key in keys.split(" ")
}


def take_key(typed: bytearray) -> bytes | None:
    """Remove and return the first key, unless the rest of it has yet to arrive."""
    if not (match := _KEY.match(typed)):
        return None
    key = match[0]
    del typed[: len(key)]
    return bytes(key)


def is_text(key: bytes) -> bool:
    return key[0] >= 0x20 and key[0] != 0x7F
