"""How apt's commands report."""

from shellgames.memory.packages import Package
from shellgames.personas import rootfs_of
from shellgames.programs.call import Call
from shellgames.programs.packages import index

APT_FAILURE = 100
CACHE_STEPS = ("Building dependency tree", "Reading state information")


class AptError(Exception):
    """Its arguments are the lines that apt prints after `E:`."""


def report(call: Call, error: AptError) -> int:
    call.write_error("".join(f"E: {line}\n" for line in error.args))
    return APT_FAILURE


async def tell(call: Call, *lines: str) -> None:
    if len(call.options.all("q")) < 2:
        await call.print(*lines)


async def steps(call: Call, *names: str) -> None:
    done = " Done" if call.stdout.is_terminal and "q" not in call.options else ""
    await tell(call, *(f"{name}...{done}" for name in names))


def size_text(count: float) -> str:
    for unit in ("B", "kB", "MB"):
        if count < 100 and unit != "B":
            return f"{count:.1f} {unit}"
        if count < 10_000:
            return f"{count:.0f} {unit}"
        count /= 1000
    return f"{count:.1f} GB"


def source_text(call: Call, package: Package) -> str:
    origin = index.origin_of(call, package.name)
    architecture = rootfs_of(call.memory.machine.image).architecture
    return f"{origin.mirror} {origin.suite}/{origin.component} {architecture}"
