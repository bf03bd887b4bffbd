"""The configuration: a TOML file, under the environment, under flags."""

import argparse
import difflib
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, Field, ValidationError
from pydantic_core import ErrorDetails
from pydantic_settings import (
    BaseSettings,
    EnvSettingsSource,
    SettingsConfigDict,
    SettingsError,
)

from actors.session_settings import SessionSettings
from cluster import DEFAULT_DATA_DIR, ENVIRONMENT_PREFIX
from cluster.monitoring_settings import MonitoringSettings
from cluster.ray_runtime import RaySettings
from shellgames.analysis.settings import AnalysisSettings
from shellgames.backends.settings import ModelSettings
from shellgames.errors import OperatorError
from shellgames.generation.settings import GenerationSettings
from shellgames.kernel.limits import Limits
from shellgames.sandbox.settings import SandboxSettings
from shellgames.settings import PathSetting, Settings
from ssh_gateway.downloads.settings import DownloadSettings
from ssh_gateway.settings import GatewaySettings
from ssh_gateway.sinks.settings import AlertSettings, SinkSettings
from ssh_gateway.site.settings import PersonaSettings, SiteSettings
from ssh_gateway.store.settings import StoreSettings

FLAG_KEYS = {
    "data_dir": "data_dir",
    "listen": "gateway.listen",
    "login": "gateway.logins",
    "model": "model.spec",
    "sandbox": "sandbox.driver",
    "ray_address": "ray.address",
}


class Config(Settings):
    version: Literal[1] = Field(1, description="The format of this file.")
    data_dir: PathSetting = Field(
        DEFAULT_DATA_DIR, description="Where logs, keys and the store are kept."
    )
    gateway: GatewaySettings = Field(default_factory=GatewaySettings)
    personas: PersonaSettings = Field(default_factory=PersonaSettings)
    site: SiteSettings = Field(default_factory=SiteSettings)
    limits: Limits = Field(default_factory=Limits)
    sessions: SessionSettings = Field(default_factory=SessionSettings)
    store: StoreSettings = Field(default_factory=StoreSettings)
    model: ModelSettings = Field(default_factory=ModelSettings)
    generation: GenerationSettings = Field(default_factory=GenerationSettings)
    sandbox: SandboxSettings = Field(default_factory=SandboxSettings)
    downloads: DownloadSettings = Field(default_factory=DownloadSettings)
    sinks: SinkSettings = Field(default_factory=SinkSettings)
    alerts: AlertSettings = Field(default_factory=AlertSettings)
    analysis: AnalysisSettings = Field(default_factory=AnalysisSettings)
    monitoring: MonitoringSettings = Field(default_factory=MonitoringSettings)
    ray: RaySettings = Field(default_factory=RaySettings)


class _FromEnvironment(BaseSettings, Config):
    model_config = SettingsConfigDict(env_prefix=ENVIRONMENT_PREFIX, env_nested_delimiter="__")


def add_config_flags(parser: argparse.ArgumentParser) -> None:
    flag = parser.add_argument
    flag("--config", type=Path, metavar="FILE", help="a TOML file, which these flags override")
    flag("--listen", action="append", metavar="HOST:PORT", help="HOST may be a CIDR block")
    flag("--data-dir", metavar="DIR", help=f"default: ./{DEFAULT_DATA_DIR}")
    flag("--login", action="append", metavar="USER:PASSWORD", help="a login to accept")
    flag("--model", metavar="SPEC", help="none, local, openai:NAME or vllm:NAME")
    flag("--sandbox", metavar="DRIVER", help="none, gvisor, bubblewrap or docker")
    flag("--ray-address", metavar="HOST:PORT", help="join this Ray cluster")


def add_farm_flags(parser: argparse.ArgumentParser) -> None:
    """For a command that acts on an existing farm."""
    flag = parser.add_argument
    flag("--config", type=Path, metavar="FILE", help="the farm's, for its data directory and store")
    flag("--data-dir", type=Path, metavar="DIR", help=f"default: ./{DEFAULT_DATA_DIR}")


def load_config(arguments: argparse.Namespace) -> Config:
    path: Path | None = getattr(arguments, "config", None)
    layers = {str(path): _read_file(path)} if path else {}
    layers["the environment"] = _read_environment()
    for flag, key in FLAG_KEYS.items():
        if (value := getattr(arguments, flag, None)) is not None:
            for name in reversed(key.split(".")):
                value = {name: value}
            layers[f"--{flag.replace('_', '-')}"] = value
    merged: dict[str, Any] = {}
    for layer in layers.values():
        merged = _overlay(merged, layer)
    try:
        return Config.model_validate(merged)
    except ValidationError as error:
        raise OperatorError(_explain(error.errors()[0], layers)) from None


def _read_file(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise OperatorError(f"cannot read {path}: {error.strerror}; check --config") from None
    except UnicodeDecodeError:
        raise OperatorError(f"{path} is not UTF-8 text; save it as UTF-8") from None
    except tomllib.TOMLDecodeError as error:
        raise OperatorError(f"{path} is not valid TOML: {error}; mend that line") from None


def _read_environment() -> dict[str, Any]:
    try:
        return EnvSettingsSource(_FromEnvironment)()
    except SettingsError as error:
        raise OperatorError(
            f"a {ENVIRONMENT_PREFIX} variable is malformed ({error}); write lists as JSON"
        ) from None


def _overlay(under: Mapping[str, Any], over: Mapping[str, Any]) -> dict[str, Any]:
    return {**under} | {
        key: _overlay(under[key], value)
        if isinstance(value, dict) and isinstance(under.get(key), dict)
        else value
        for key, value in over.items()
    }


def _explain(error: ErrorDetails, layers: Mapping[str, Mapping[str, Any]]) -> str:
    """Name the key, where it was set, and what would be right."""
    names = [str(name) for name in error["loc"] if isinstance(name, str)]
    origin = max(reversed([*layers]), key=lambda name: _depth(layers[name], names))
    key = ".".join(names)
    if error["type"] == "extra_forbidden":
        close = difflib.get_close_matches(key.lower(), [*keys(Config)], n=1)
        fix = f"did you mean {close[0]}?" if close else "docs/configuration.md lists the keys"
        return f"{origin}: unknown key {key!r}; {fix}"
    problem = error["msg"].removeprefix("Value error, ")
    shown = "" if error["type"] == "value_error" else f", not {error['input']!r}"
    return f"{origin}: {key}: {problem[0].lower()}{problem[1:]}{shown}"


def _depth(layer: object, names: list[str]) -> int:
    """Count how much of a key's path a layer sets."""
    if names and isinstance(layer, dict) and names[0] in layer:
        return 1 + _depth(layer[names[0]], names[1:])
    return 0


def keys(section: type[BaseModel], prefix: str = "") -> dict[str, Any]:
    """Return every dotted key with its field, each section before its own keys."""
    found: dict[str, Any] = {}
    for name, field in section.model_fields.items():
        found[prefix + name] = field
        if isinstance(field.annotation, type) and issubclass(field.annotation, BaseModel):
            found |= keys(field.annotation, f"{prefix}{name}.")
    return found
