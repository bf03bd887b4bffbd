"""Checks the models. None is downloaded or loaded, and one that serves gets real requests."""

import asyncio
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from cluster.control import ask
from cluster.doctor.findings import Finding, Findings, Subject
from shellgames.backends.dispatcher import Dispatcher
from shellgames.backends.environment import model_cache
from shellgames.backends.factory import check_models
from shellgames.backends.local import import_llama
from shellgames.backends.settings import DEFAULT_LOCAL_MODEL, NO_MODEL, ModelSettings, kind_of
from shellgames.backends.stats import ProbeResult
from shellgames.backends.weights import weights_path
from shellgames.model_route.probes import probes

FIXES = {
    "bad_reply": "use a server that supports `json_schema`",
    "truncated": "lower `reasoning_effort` or raise `context_tokens`, or use another model",
    "timeout": "lower `reasoning_effort`, or raise `deadline_seconds`",
    "quota": "add credit to the account",
    "declined": "use another model",
    "filtered": "relax the provider's content filter",
    "no_model": "see the farm's log",
}


def models(subject: Subject) -> Findings:
    if subject.is_running and subject.status:
        yield from _running(subject.config.data_dir, subject.status)
    else:
        yield from _configured(subject.config.model, embedded=subject.config.ray.address is None)


def _running(data_dir: Path, status: Mapping[str, Any]) -> Findings:
    if status["model"] == NO_MODEL:
        yield Finding("ok", "none is set")
    elif not status["figures"]["model_ready"]:
        yield Finding("warn", f"{status['model']} is still loading, or failed; see the farm's log")
    else:
        yield from (_judged(ProbeResult(*each)) for each in ask(data_dir, "model.probe"))


def _configured(settings: ModelSettings, *, embedded: bool) -> Findings:
    check_models(settings, runs_here=embedded)
    if not settings.specs():
        yield Finding("ok", "none is configured")
    for spec in settings.specs():
        if kind_of(spec) == "openai":
            yield _judged(asyncio.run(_probe(spec, settings)))
        elif not embedded:
            yield Finding("warn", f"{spec} was not tried, since any node may run it")
        elif kind_of(spec) == "vllm":
            yield Finding("warn", f"{spec} was not tried, but vLLM is installed")
        else:
            yield _local(spec.partition(":")[2] or DEFAULT_LOCAL_MODEL)


async def _probe(spec: str, settings: ModelSettings) -> ProbeResult:
    """Start this model alone, and give it the requests of the roles that it has in `settings`."""
    alone = ModelSettings(spec=spec, openai=settings.openai, servers=settings.servers)
    async with Dispatcher(alone, probes=lambda spec, _: probes(spec, settings)) as pool:
        [result] = await pool.probe()
    return result


def _judged(result: ProbeResult) -> Finding:
    spec, seconds, problem = result
    if problem is None:
        return Finding("ok", f"{spec} answers in {seconds:.1f} s")
    fix = FIXES.get(problem.partition(":")[0], "check the model's name, its server and its key")
    return Finding("FAIL", f"{spec} gave no answer ({problem}); {fix}")


def _local(name: str) -> Finding:
    import_llama()
    if (path := weights_path(name, model_cache())).exists():
        return Finding("ok", f"llama.cpp loads, and the weights are in {path}")
    return Finding("warn", f"{name} is not prepared yet; `serve` does that at its first start")
