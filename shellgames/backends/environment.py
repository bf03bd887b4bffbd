"""What the backends read from the environment."""

import os
from collections.abc import Mapping
from pathlib import Path
from urllib.parse import urlsplit

from shellgames.settings import OperatorError

OPENAI_VARIABLES = ("OPENAI_BASE_URL", "OPENAI_API_KEY")
DEFAULT_OPENAI_URL = "https://api.openai.com/v1"


def openai_access(environment: Mapping[str, str]) -> tuple[str, str]:
    """Return the base URL and the key. No message repeats either, as both may hold a secret."""
    url = environment.get("OPENAI_BASE_URL", "").strip() or DEFAULT_OPENAI_URL
    key = environment.get("OPENAI_API_KEY", "").strip()
    if not key:
        raise OperatorError(
            "OPENAI_API_KEY is not set; export it before `shellgames serve` "
            "(any word will do if the server needs no key)"
        )
    if not (key.isascii() and key.isprintable()):
        raise OperatorError("OPENAI_API_KEY holds characters that no key has; copy it again")
    if not _is_plain_web_address(url):
        raise OperatorError(
            "OPENAI_BASE_URL is not a plain http(s) address; write it like http://127.0.0.1:8000/v1"
        )
    return url, key


def model_cache() -> Path:
    """Return the folder on this machine, which need not be the gateway's."""
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "shellgames/models"


def _is_plain_web_address(url: str) -> bool:
    try:
        parts = urlsplit(url)
        reachable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        return False
    return bool(reachable) and "@" not in parts.netloc and not parts.query
