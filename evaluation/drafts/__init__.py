"""The protocol's cases before a real shell has answered them."""

from evaluation.cases import Case, load_cases, packaged_files
from evaluation.drafts.consistency import consistency_cases
from evaluation.drafts.filesystem import filesystem_cases


def protocol(seed: int) -> list[Case]:
    """Return the written cases, and the sequences of this seed. The packaged ones have seed 0."""
    generated = [*consistency_cases(seed), *filesystem_cases(seed)]
    tasks = {case.task for case in generated}
    written = load_cases(path for path in packaged_files() if path.stem not in tasks)
    return [*written, *generated]
