"""What a real program printed about itself, and how that is filed in a pack."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

# A program is recorded under this spelling of its path, so that its own name can be found in
# what it printed. The two options are ones that no program has.
OWN_NAME = "/usr/./{}"
UNKNOWN_LONG = "--zqxjkw"
UNKNOWN_SHORT = "-^"


class Recording(NamedTuple):
    stdout: bytes
    stderr: bytes
    status: int

    def replacing(self, old: bytes, new: bytes) -> "Recording":
        return Recording(self.stdout.replace(old, new), self.stderr.replace(old, new), self.status)


class RecordedProgram(NamedTuple):
    identity: str  # of the program's file and package, so that another build can reuse this
    path: str  # where it was run from, spelled as `OWN_NAME`
    is_script: bool
    runs: Mapping[str, Recording]  # by arguments, joined with spaces

    def run(self, arguments: Sequence[str]) -> Recording | None:
        if any(not word or " " in word for word in arguments):
            return None
        return self.runs.get(" ".join(arguments))

    def document(self) -> object:
        runs = {
            words: (run.stdout.decode("latin-1"), run.stderr.decode("latin-1"), run.status)
            for words, run in self.runs.items()
        }
        return (*self[:3], runs)

    @classmethod
    def of(cls, document: Any) -> "RecordedProgram":
        identity, path, is_script, runs = document
        recordings = {
            words: Recording(stdout.encode("latin-1"), stderr.encode("latin-1"), status)
            for words, (stdout, stderr, status) in runs.items()
        }
        return cls(identity, path, is_script, recordings)
