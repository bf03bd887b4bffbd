"""Turns a spec into a backend. Each kind's libraries are imported only when it is used."""

import importlib.util
import os
from collections.abc import Mapping
from pathlib import Path

from shellgames.backends.contract import Backend
from shellgames.backends.environment import model_cache, openai_access
from shellgames.backends.settings import DEFAULT_LOCAL_MODEL, ModelSettings, kind_of, names_a_path
from shellgames.errors import OperatorError


def check_models(
    settings: ModelSettings, environment: Mapping[str, str] = os.environ, *, runs_here: bool = True
) -> None:
    """Raise `OperatorError` for what can be seen to be wrong before Ray or a model starts."""
    for spec in settings.specs():
        _check_spec(spec, settings, environment, runs_here)


def _check_spec(
    spec: str, settings: ModelSettings, environment: Mapping[str, str], runs_here: bool = True
) -> None:
    kind, name = kind_of(spec), spec.partition(":")[2]
    if kind == "openai":
        openai_access(spec, settings, environment)
    elif not runs_here:
        return
    elif kind == "vllm" and importlib.util.find_spec("vllm") is None:
        raise OperatorError(
            f"{spec} needs vLLM, which is not installed; run `pip install '.[vllm]'` "
            "on a machine with a GPU, or use the model local or openai:NAME"
        )
    elif kind == "local" and names_a_path(name) and not Path(name).exists():
        raise OperatorError(f"there is no model at {name}; name a GGUF file or a model's folder")


def create_backend(spec: str, settings: ModelSettings, environment: Mapping[str, str]) -> Backend:
    _check_spec(spec, settings, environment)
    kind, name = kind_of(spec), spec.partition(":")[2]
    if kind == "openai":
        from shellgames.backends.openai import OpenAIBackend

        return OpenAIBackend(
            name, *openai_access(spec, settings, environment), settings.openai_traits(spec)
        )
    if kind == "vllm":
        from shellgames.backends.vllm import VllmBackend

        return VllmBackend(name, settings.vllm)
    from shellgames.backends.local import LocalBackend

    return LocalBackend(name or DEFAULT_LOCAL_MODEL, settings.local, model_cache())
