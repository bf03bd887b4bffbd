"""What a persona costs: building and loading its image, and opening and forking a view.

python -m benchmarks.personas
"""

import itertools
import statistics
import time
import tracemalloc
from collections.abc import Callable

from shellgames.memory.image import Image
from shellgames.memory.memory import Memory
from shellgames.memory.tree import Quota
from shellgames.personas import build_image, derive_decoy, load_persona, open_view, shipped_personas

VIEWS = 1000


def median_ms(work: Callable[[], object], rounds: int) -> float:
    times = []
    for _ in range(rounds):
        started = time.process_time()
        work()
        times.append(time.process_time() - started)
    return statistics.median(times) * 1000


def held_kb(make: Callable[[], object], count: int) -> float:
    tracemalloc.start()
    kept = [make() for _ in range(count)]
    size, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return size / len(kept) / 1024


def measure(name: str) -> dict[str, float]:
    image = build_image(load_persona(name))
    dumped, hosts = image.dump(), itertools.count()

    def new_view() -> Memory:
        address = "10.0.{}.{}".format(*divmod(next(hosts), 256))
        return open_view(image, derive_decoy(b"secret", address, image.persona), {}, Quota())

    return {
        "files": len(image.inodes),
        "build ms": median_ms(lambda: build_image(load_persona(name)), 5),
        "load ms": median_ms(lambda: Image.load(dumped), 5),
        "image KiB": held_kb(lambda: Image.load(dumped), 1),
        "open ms": median_ms(new_view, VIEWS),
        "fork ms": median_ms(new_view().fork, VIEWS),
        "view KiB": held_kb(new_view, VIEWS),
    }


if __name__ == "__main__":
    for persona in shipped_personas():
        print(f"{persona}:", ", ".join(f"{k} {v:.5g}" for k, v in measure(persona).items()))
