"""Long walks that build, change and inspect a file tree."""

import posixpath
import random
from collections.abc import Iterator

from evaluation.cases import DIRECTORY, Case, Step
from evaluation.drafts.words import WORDS

LENGTHS = (50, 100, 200)
DEPTH = 4


def filesystem_cases(seed: int) -> Iterator[Case]:
    for paths in ("relative", "absolute"):
        for length in LENGTHS:
            name = f"{paths}-{length}"
            walk = _Walk(random.Random(f"{seed} {name}"), relative=paths == "relative")
            steps = tuple(Step(input=walk.next_line()) for _ in range(length))
            yield Case(id=name, task="filesystem", category=paths, steps=steps)


class _Walk:
    """Follows which names exist, so that most lines succeed. It knows nothing of their output."""

    def __init__(self, dice: random.Random, *, relative: bool) -> None:
        self._dice = dice
        self._relative = relative
        self._cwd = DIRECTORY
        self._directories = [DIRECTORY]
        self._files: list[str] = []
        self._removed: list[str] = []
        self._made = 0

    def next_line(self) -> str:
        weights = {
            self._make_directory: 3,
            self._write: 4,
            self._list: 4,
            self._move_about: 4 * self._relative,
            self._remove_directory: 1,
            self._read: 4 * bool(self._files),
            self._change_file: 4 * bool(self._files),
            self._look_for_removed: bool(self._removed),
        }
        return self._dice.choices([*weights], [*weights.values()])[0]()

    def _make_directory(self) -> str:
        self._directories.append(path := self._new_path(""))
        return f"mkdir {self._typed(path)}"

    def _write(self) -> str:
        self._files.append(path := self._new_path(".txt"))
        verb = self._dice.choice(["touch", *[f"echo {self._text()} >"] * 3])
        return f"{verb} {self._typed(path)}"

    def _list(self) -> str:
        """One name a line: columns are padded with tabs, which would test more than the state."""
        path = self._typed(self._dice.choice([self._cwd, *self._directories]))
        return f"ls -1 {path}".removesuffix(" .")

    def _move_about(self) -> str:
        target = self._dice.choice(self._directories)
        if target == self._cwd or self._dice.random() < 0.25:
            return "pwd"
        line, self._cwd = f"cd {self._typed(target)}", target
        return line

    def _remove_directory(self) -> str:
        others = [each for each in self._directories if not _within(self._cwd, each)]
        if not others:
            return self._make_directory()
        path = self._dice.choice(others)
        inside = [each for each in (*self._directories, *self._files) if _within(each, path)]
        if len(inside) > 1 and self._dice.random() < 0.5:
            return f"rmdir {self._typed(path)}"  # which fails
        self._directories = [each for each in self._directories if each not in inside]
        self._files = [each for each in self._files if each not in inside]
        self._removed += inside
        return f"{'rm -r' if len(inside) > 1 else 'rmdir'} {self._typed(path)}"

    def _read(self) -> str:
        verb = self._dice.choice(["cat", "cat", "cat", "wc -l", "tail -n 1"])
        return f"{verb} {self._typed(self._dice.choice(self._files))}"

    def _change_file(self) -> str:
        path, verb = self._dice.choice(self._files), self._dice.choice([">>", "cp", "mv", "rm"])
        if verb == ">>":
            return f"echo {self._text()} >> {self._typed(path)}"
        operands = [path]
        if verb != "rm":
            operands.append(self._new_path(".txt"))
            self._files.append(operands[-1])
        if verb != "cp":
            self._files.remove(path)
            self._removed.append(path)
        return " ".join([verb, *map(self._typed, operands)])

    def _look_for_removed(self) -> str:
        verb = self._dice.choice(["cat", "ls"])
        return f"{verb} {self._typed(self._dice.choice(self._removed))}"

    def _new_path(self, suffix: str) -> str:
        deepest = DIRECTORY.count("/") + DEPTH
        parent = self._dice.choice(
            [each for each in self._directories if each.count("/") < deepest]
        )
        self._made += 1
        return f"{parent}/{self._dice.choice(WORDS)}{self._made}{suffix}"

    def _text(self) -> str:
        return f"'{self._dice.choice(WORDS)} {self._dice.randint(100, 999)}'"

    def _typed(self, path: str) -> str:
        return posixpath.relpath(path, self._cwd) if self._relative else path


def _within(path: str, directory: str) -> bool:
    return f"{path}/".startswith(f"{directory}/")
