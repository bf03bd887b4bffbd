"""A model's answer to one command: output, exit status and effects."""

import hashlib
import re
from collections.abc import Iterable, Mapping
from typing import Any, Literal, TypeAlias, get_args

from pydantic import BaseModel, ConfigDict

from shellgames.backends.schemas import BOOLEAN, INTEGER, STRING, Schema, list_of, one_of, record
from shellgames.posix.text import encode

MAX_EFFECTS = 16
PROMPT_CHARS = 80
TEXT_CHARS = 1 << 16  # more than any reply should hold, but a server may ignore its token limit
# Escape sequences could retitle or query a visitor's terminal. Those for colour are harmless.
_CONTROLS = re.compile(r"(?!\x1b\[[\d;]*m)[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")

EffectKind: TypeAlias = Literal[
    "none",
    "write_file",
    "append_file",
    "make_directory",
    "remove",
    "set_mode",
    "make_link",
    "start_service",
    "stop_service",
    "restart_service",
    "enable_service",
    "disable_service",
    "change_directory",
]
EFFECTS = list_of(record(kind=one_of(*get_args(EffectKind)), target=STRING, content=STRING))


class Effect(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    kind: EffectKind
    target: str  # a path, or a service's name
    content: str = ""  # a file's text, an octal mode, or where a link leads


class Answer(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    stdout: str = ""
    stderr: str = ""
    status: int = 0
    effects: tuple[Effect, ...] = ()
    lasting: bool = False  # it changed something that no effect describes, which is logged
    waiting: bool = False  # the program now shows `prompt`, and waits for a line
    prompt: str = ""
    varies: bool = False  # it shows a time or something random, and is served only once
    seen: tuple[str, ...] = ()  # digests of the inputs, as the model was shown them

    @classmethod
    def from_reply(cls, data: Mapping[str, Any]) -> "Answer":
        """Tidy a reply that fits `answer_schema`, or that was cut off within its `stdout`."""
        if "status" not in data:
            return cls(stdout=as_lines(data["stdout"].rpartition("\n")[0] or data["stdout"]))
        stdout, stderr = as_lines(data["stdout"]), as_lines(data["stderr"])
        return cls(
            stdout=stdout,
            stderr="" if stderr == stdout else stderr,
            status=data["status"] % 256,
            effects=effects_of(data["effects"]),
            lasting=data["lasting"],
            varies=data["varies"],
            waiting=data["waiting"],
            prompt=_plain(data["prompt"])[:PROMPT_CHARS] if data["waiting"] else "",
        )

    def text(self) -> str:
        """Return everything in it that a visitor could come to see."""
        written = (f"{effect.target}\n{effect.content}\n" for effect in self.effects)
        return "".join([self.stdout, self.stderr, *written, self.prompt])


def answer_schema(*, reasoning: bool) -> Schema:
    return record(
        **({"reasoning": STRING} if reasoning else {}),
        stdout=STRING,
        stderr=STRING,
        status=INTEGER,
        effects=EFFECTS,
        lasting=BOOLEAN,
        varies=BOOLEAN,
        waiting=BOOLEAN,
        prompt=STRING,
    )


def digests(texts: Iterable[str]) -> tuple[str, ...]:
    return tuple(hashlib.sha256(encode(text)).hexdigest()[:16] for text in texts)


def effects_of(items: list[dict[str, Any]]) -> tuple[Effect, ...]:
    return tuple(
        Effect(
            kind=item["kind"],
            target=_plain(item["target"]),
            content=_plain(item["content"]),
        )
        for item in items[:MAX_EFFECTS]
        if item["kind"] != "none"
    )


def as_lines(text: str) -> str:
    """Drop control characters, and add the last newline, which models often leave out."""
    text = _plain(text)
    return text if not text or text.endswith("\n") else f"{text}\n"


def _plain(text: str) -> str:
    return _CONTROLS.sub("", text[:TEXT_CHARS])
