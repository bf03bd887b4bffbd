"""What the backends read from the environment."""

import os
from collections.abc import Mapping
from pathlib import Path

from shellgames.backends.settings import ModelSettings, is_plain_web_address, server_of
from shellgames.errors import OperatorError

DEFAULT_OPENAI_URL = "https://api.openai.com/v1"
NO_KEY = "unused"  # the SDK insists on one


def model_variables(settings: ModelSettings) -> dict[str, str]:
    """Return the part of this process's environment that the backends need."""
    keys = (server.key_variable for server in settings.servers.values())
    names = ("OPENAI_BASE_URL", "OPENAI_API_KEY", *filter(None, keys))
    return {name: os.environ[name] for name in names if name in os.environ}


def openai_access(
    spec: str, settings: ModelSettings, environment: Mapping[str, str]
) -> tuple[str, str]:
    """Return the base URL and the key. No message repeats either, as both may hold a secret."""
    if name := server_of(spec):
        server = settings.servers[name]
        if server.key_variable is None:
            return server.url, NO_KEY
        # Nor the variable's name, which may be a key that was pasted in its place.
        title = f"the variable that model.servers.{name}.key_variable names"
        return server.url, _key(environment.get(server.key_variable, ""), title)
    key = _key(environment.get("OPENAI_API_KEY", ""), "OPENAI_API_KEY")
    url = environment.get("OPENAI_BASE_URL", "").strip() or DEFAULT_OPENAI_URL
    if not is_plain_web_address(url):
        raise OperatorError(
            "OPENAI_BASE_URL is not a plain http(s) address; write it like http://127.0.0.1:8000/v1"
        )
    return url, key


def model_cache() -> Path:
    """Return the folder on this machine, which need not be the gateway's."""
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "shellgames/models"


def _key(value: str, title: str) -> str:
    if not (key := value.strip()):
        raise OperatorError(
            f"{title} is not set; export it before `shellgames serve` "
            "(any word will do if the server needs no key)"
        )
    if not (key.isascii() and key.isprintable()):
        raise OperatorError(f"{title} holds characters that no key has; copy it again")
    return key
