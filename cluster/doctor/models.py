"""Checks the models. None is downloaded or loaded, and one that serves gets a small request."""

import asyncio
import os
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from cluster.control import ask
from cluster.doctor.findings import Finding, Findings, Subject
from shellgames.backends.contract import ModelError, Priority
from shellgames.backends.dispatcher import PROBE
from shellgames.backends.environment import model_cache
from shellgames.backends.factory import check_models, create_backend
from shellgames.backends.local import import_llama
from shellgames.backends.settings import DEFAULT_LOCAL_MODEL, NO_MODEL, ModelSettings
from shellgames.backends.weights import weights_path


def models(subject: Subject) -> Findings:
    if subject.is_running and subject.status:
        yield _running(subject.config.data_dir, subject.status)
    else:
        yield from _configured(subject.config.model, embedded=subject.config.ray.address is None)


def _running(data_dir: Path, status: Mapping[str, Any]) -> Finding:
    if status["model"] == NO_MODEL:
        return Finding("ok", "none is set")
    if not status["figures"]["model_ready"]:
        return Finding("warn", f"{status['model']} is still loading, or failed; see the farm's log")
    started = time.monotonic()
    return _answered(ask(data_dir, "model.probe"), started)


def _configured(settings: ModelSettings, *, embedded: bool) -> Findings:
    check_models(settings, runs_here=embedded)
    if not settings.specs():
        yield Finding("ok", "none is configured")
    for spec in settings.specs():
        if spec.startswith("openai:"):
            yield asyncio.run(_probe(spec, settings))
        elif not embedded:
            yield Finding("warn", f"{spec} was not tried, since any node may run it")
        elif spec.startswith("vllm:"):
            yield Finding("warn", f"{spec} was not tried, but vLLM is installed")
        else:
            yield _local(spec.partition(":")[2] or DEFAULT_LOCAL_MODEL)


async def _probe(spec: str, settings: ModelSettings) -> Finding:
    backend, started = create_backend(spec, settings, os.environ), time.monotonic()
    try:
        async with asyncio.timeout(settings.openai.deadline_seconds):
            reply = await backend.complete(PROBE, Priority.COMMAND)
    except (ModelError, TimeoutError) as error:
        fix = "check the name, OPENAI_BASE_URL and OPENAI_API_KEY"
        return Finding("FAIL", f"{spec} gave no answer ({str(error) or 'timeout'}); {fix}")
    finally:
        await backend.close()
    if not reply.text.lstrip().startswith("{"):
        return Finding("FAIL", f"{spec} ignores `json_schema`; use a server that supports it")
    return _answered(spec, started)


def _answered(model: str, started: float) -> Finding:
    return Finding("ok", f"{model} answers in {time.monotonic() - started:.1f} s")


def _local(name: str) -> Finding:
    import_llama()
    if (path := weights_path(name, model_cache())).exists():
        return Finding("ok", f"llama.cpp loads, and the weights are in {path}")
    return Finding("warn", f"{name} is not prepared yet; `serve` does that at its first start")
