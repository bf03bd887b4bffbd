"""The `[sinks]` and `[alerts]` sections of the configuration."""

import re
from typing import Annotated, Literal, TypeAlias

from pydantic import AfterValidator, BeforeValidator, Field, SecretStr, field_validator
from yarl import URL

from shellgames.events import ids_matching
from shellgames.settings import Settings

SYSLOG_PORTS = {"udp": 514, "tcp": 514, "tls": 6514}
_HEADER_NAME = re.compile(r"[A-Za-z0-9_-]+")


def _has_a_server(text: str, schemes: tuple[str, ...]) -> bool:
    try:
        url = URL(text)
        (url.raw_host or "").encode("idna")
    except ValueError:
        return False
    is_one_word = text.isprintable() and " " not in text
    return is_one_word and url.scheme in schemes and bool(url.host) and url.explicit_port != 0


def _check_web_address(secret: SecretStr) -> SecretStr:
    """The message leaves the address out, since a webhook's is its password."""
    text = secret.get_secret_value().strip()
    if not _has_a_server(text, ("http", "https")):
        raise ValueError("this is no web address; write it as https://HOST/PATH")
    return SecretStr(text)


def _lower(value: object) -> object:
    return value.strip().lower() if isinstance(value, str) else value


WebAddress: TypeAlias = Annotated[SecretStr, AfterValidator(_check_web_address)]
Cause: TypeAlias = Literal["human", "bait", "bait_used"]


class SinkSettings(Settings):
    syslog: str | None = Field(
        None, description="A syslog server: udp://, tcp:// or tls://HOST:PORT, or a socket's path."
    )
    http: WebAddress | None = Field(None, description="A URL to POST events to, as JSON lines.")
    http_headers: dict[str, SecretStr] = Field(
        default_factory=dict, description="Headers for `http`, such as Authorization."
    )
    events: tuple[str, ...] = Field(
        ("*",), min_length=1, description="The ids to send, or patterns such as `cowrie.*`."
    )
    queue_mb: float = Field(32, gt=0, description="Events held for each sink while it is away.")

    @field_validator("syslog")
    @classmethod
    def _check_syslog(cls, text: str | None) -> str | None:
        if text is None:
            return None
        text = text.strip()
        is_path = text.startswith("/") and text.isprintable()
        if not (is_path or _has_a_server(text, (*SYSLOG_PORTS,))):
            raise ValueError(
                f"{text!r} is no syslog address; write it as udp://192.0.2.7:514, "
                "with tcp:// or tls://, or as /dev/log"
            )
        return text

    @field_validator("http_headers")
    @classmethod
    def _check_headers(cls, headers: dict[str, SecretStr]) -> dict[str, SecretStr]:
        for name, value in headers.items():
            if not (_HEADER_NAME.fullmatch(name) and value.get_secret_value().isprintable()):
                raise ValueError(f"{name!r} is no header; give a one-word name a one-line value")
        return headers

    @field_validator("events")
    @classmethod
    def _check_events(cls, patterns: tuple[str, ...]) -> tuple[str, ...]:
        ids_matching(patterns)
        return patterns


class AlertSettings(Settings):
    webhook: WebAddress | None = Field(None, description="A URL to POST each alert to, as JSON.")
    on: tuple[Annotated[Cause, BeforeValidator(_lower)], ...] = Field(
        ("human", "bait"),
        description="A likely human; bait read or used; `bait_used` alone.",
    )
    quiet_s: float = Field(
        3600, ge=0, description="Time before one view can raise the same kind of alert again."
    )
    per_minute: int = Field(10, gt=0, description="Alerts a minute, of each kind.")
