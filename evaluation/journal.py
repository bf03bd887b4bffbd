"""Each case's answers, kept as they arrive, so that an interrupted run can go on."""

import contextlib
import fcntl
import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, BinaryIO

from pydantic import BaseModel, TypeAdapter, ValidationError

from evaluation.terminals import Answer
from shellgames.errors import OperatorError

FILE = "answers.jsonl"
FORMAT = 1


class _Entry(BaseModel):
    key: str
    answers: list[Answer]


class _Total(BaseModel):
    """The run's tokens so far, with those of the cases that were cut short."""

    tokens: int


_LINE: TypeAdapter[_Entry | _Total] = TypeAdapter(_Entry | _Total)


class Journal:
    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self.answers: dict[str, list[Answer]] = {}
        self.tokens = 0
        for line in file:
            with contextlib.suppress(ValidationError):  # torn by a crash; its case is run again
                self._apply(_LINE.validate_json(line))

    def add(self, key: str, answers: list[Answer]) -> None:
        self._append(_Entry(key=key, answers=answers))

    def note_tokens(self, tokens: int) -> None:
        self._append(_Total(tokens=tokens))

    def _apply(self, line: _Entry | _Total) -> None:
        if isinstance(line, _Total):
            self.tokens = line.tokens
        else:
            self.answers[line.key] = line.answers
            self.tokens += sum(each.prompt_tokens + each.completion_tokens for each in line.answers)

    def _append(self, line: _Entry | _Total) -> None:
        self._apply(line)
        # The newline goes first, where it also ends a torn line.
        self._file.write(b"\n" + line.model_dump_json(exclude_defaults=True).encode())
        self._file.flush()


@contextlib.contextmanager
def open_journal(out: Path, conditions: Mapping[str, Any], *, again: bool) -> Iterator[Journal]:
    """Answers that were given under other conditions are never mixed in."""
    header = {"format": FORMAT, **conditions}
    try:
        out.mkdir(parents=True, exist_ok=True)
        file = (out / FILE).open("a+b")
    except OSError as error:
        raise OperatorError(f"cannot write in {out}: {error.strerror}; check --out") from None
    with file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise OperatorError(f"another run is writing to {out}; name another --out") from None
        file.seek(0)
        first = file.readline()
        if again or not first.endswith(b"\n"):
            file.truncate(0)
            file.write(json.dumps(header).encode())
            file.flush()
        elif changed := _changed(first, header):
            raise OperatorError(
                f"{out} holds a run with another {changed.replace('_', ' ')}; "
                "name another --out, or replace that run with --again"
            )
        yield Journal(file)


def _changed(line: bytes, header: Mapping[str, Any]) -> str | None:
    try:
        before = dict(json.loads(line))
    except (ValueError, TypeError):
        return "format"
    return next((name for name, value in header.items() if before.get(name) != value), None)
