"""Run `shellgames bench` on a fresh farm, and then on a fresh Cowrie.

    python -m benchmarks.against_cowrie VENV [FLAG OF BENCH...]

See `benchmarks.cowrie` for VENV and what this needs.
"""

import subprocess
import sys
import tempfile
import time

import psutil

from benchmarks import cowrie
from evaluation.bench.usage import usage_of
from tests.support.farm import PASSWORD, Farm

REST_S = 5


def bench(name, process, began, port, password):
    started = time.monotonic() - began
    time.sleep(REST_S)
    memory = usage_of(psutil.Process(process.pid)).memory_mb
    print(f"{name}: listens after {started:.1f} s, {memory:.0f} MB at rest", flush=True)
    flags = ["--port", str(port), "--login", f"root:{password}", *sys.argv[2:]]
    subprocess.run([sys.executable, "-m", "cluster", "bench", *flags], check=True)


if __name__ == "__main__":
    began = time.monotonic()
    with tempfile.TemporaryDirectory() as data_dir, Farm(data_dir) as farm:
        bench("ShellGames", farm.process, began, farm.port, PASSWORD)
    began = time.monotonic()
    with cowrie.running_cowrie(sys.argv[1]) as process:
        bench("Cowrie", process, began, cowrie.PORT, cowrie.PASSWORD)
