"""The GPUs or CPUs that a vLLM replica reserves. Ray would wait without end for missing ones."""

import asyncio
import time

import ray
from ray.util.placement_group import PlacementGroup

from shellgames.backends.settings import ModelSettings, kind_of
from shellgames.backends.vllm import is_cpu_build
from shellgames.errors import OperatorError

RELEASE_SECONDS = 5  # for those of a replica that has just ended


def reservation(spec: str, settings: ModelSettings) -> dict[str, int]:
    """Return Ray's resources for one replica, or raise `OperatorError` if no node has them."""
    if kind_of(spec) != "vllm":
        return {}
    traits = settings.vllm
    unit = (
        "CPU" if traits.device == "cpu" or (traits.device == "auto" and is_cpu_build()) else "GPU"
    )
    nodes = ray.nodes()  # type: ignore[no-untyped-call]
    most = int(max(node["Resources"].get(unit, 0) for node in nodes if node["Alive"]))
    # Half leaves room for the shells, and for the next model during a change.
    count = traits.tensor_parallel if unit == "GPU" else traits.cpus or max(1, most // 2)
    if most < count and not traits.autoscale_seconds:
        raise OperatorError(
            f"{spec} needs {count} {unit}(s) on one node, and no node of this Ray cluster has more "
            f"than {most}; add a {unit} node, or use the model local or openai:NAME"
        )
    return {unit: count}


async def free_reservation(spec: str, settings: ModelSettings) -> dict[str, int]:
    """The same, once a node has them free."""
    if not (needed := reservation(spec, settings)):
        return needed
    # Asking for a placement is the one way to learn whether a single node has them free.
    group = ray.util.placement_group([dict(needed)])
    try:
        placed = await _is_placed(group, RELEASE_SECONDS + settings.vllm.autoscale_seconds)
    finally:
        ray.util.remove_placement_group(group)
    if not placed:
        [(unit, count)] = needed.items()
        raise OperatorError(
            f"{spec} needs {count} free {unit}(s) on one node, and they are in use; "
            f"add {unit}s, or free them with `shellgames model set none`"
        )
    return needed


async def _is_placed(group: PlacementGroup, seconds: float) -> bool:
    """Wait in short steps, since a thread cannot be cancelled."""
    deadline = time.monotonic() + seconds
    while not (placed := await asyncio.to_thread(group.wait, 1)) and time.monotonic() < deadline:
        pass
    return bool(placed)
