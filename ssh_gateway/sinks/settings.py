"""The `[sinks]` and `[alerts]` sections of the configuration."""

import re
from typing import Annotated, Literal, Self, TypeAlias

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    SecretStr,
    ValidationInfo,
    field_validator,
    model_validator,
)
from yarl import URL

from shellgames.events import ids_matching
from shellgames.settings import Settings

SYSLOG_PORTS = {"udp": 514, "tcp": 514, "tls": 6514}
_INDEX = re.compile(r"[a-z0-9][a-z0-9_.-]*")  # these servers refuse every event for another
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


def _check_syslog(text: str) -> str:
    text = text.strip()
    is_path = text.startswith("/") and text.isprintable()
    if not (is_path or _has_a_server(text, (*SYSLOG_PORTS,))):
        raise ValueError(
            f"{text!r} is no syslog address; write it as udp://192.0.2.7:514, "
            "with tcp:// or tls://, or as /dev/log"
        )
    return text


def _check_headers(headers: dict[str, SecretStr]) -> dict[str, SecretStr]:
    for name, value in headers.items():
        if not (_HEADER_NAME.fullmatch(name) and value.get_secret_value().isprintable()):
            raise ValueError(f"{name!r} is no header; give a one-word name a one-line value")
    return headers


def _check_events(patterns: tuple[str, ...]) -> tuple[str, ...]:
    ids_matching(patterns)
    return patterns


Kind: TypeAlias = Literal[
    "http", "syslog", "splunk", "elasticsearch", "opensearch", "discord", "webhook"
]
Headers: TypeAlias = Annotated[dict[str, SecretStr], AfterValidator(_check_headers)]
EventPatterns: TypeAlias = Annotated[
    tuple[str, ...], Field(min_length=1), AfterValidator(_check_events)
]
WebAddress: TypeAlias = Annotated[SecretStr, AfterValidator(_check_web_address)]
Cause: TypeAlias = Literal["human", "bait", "bait_used"]


class Sink(Settings):
    kind: Annotated[Kind, BeforeValidator(_lower)]
    url: SecretStr
    token: SecretStr | None = None
    index: str | None = None
    headers: Headers = Field(default_factory=dict)
    events: EventPatterns | None = None
    name: str | None = Field(None, pattern=r"^[\w.-]+$")

    @property
    def takes_alerts(self) -> bool:
        return self.kind in ("discord", "webhook")

    @field_validator("url")
    @classmethod
    def _check_url(cls, url: SecretStr, info: ValidationInfo) -> SecretStr:
        if info.data.get("kind") == "syslog":
            return SecretStr(_check_syslog(url.get_secret_value()))
        return _check_web_address(url)

    @field_validator("token")
    @classmethod
    def _check_token(cls, token: SecretStr) -> SecretStr:
        return _check_headers({"token": SecretStr(token.get_secret_value().strip())})["token"]

    @model_validator(mode="after")
    def _check_keys(self) -> Self:
        if self.index is not None and self.kind not in ("splunk", "elasticsearch", "opensearch"):
            raise ValueError(f"a {self.kind} sink has no `index`; remove that key")
        if self.index is not None and not _INDEX.fullmatch(self.index):
            raise ValueError(f"{self.index!r} is no index; use small letters, digits and -_.")
        if self.events and self.takes_alerts:
            raise ValueError(f"a {self.kind} sink gets alerts, not `events`; set `alerts.on`")
        if self.token and self.kind == "syslog":
            raise ValueError("a syslog sink has no `token`; remove that key")
        if self.token and URL(self.url.get_secret_value()).user:
            raise ValueError("give a `token`, or a user and password in `url`, but not both")
        return self


class SinkSettings(Settings):
    to: tuple[Sink, ...] = Field(
        (), description="The sinks, each with a `kind` and a `url`: see docs/sinks.md."
    )
    syslog: Annotated[str, AfterValidator(_check_syslog)] | None = Field(
        None, description="A syslog server: udp://, tcp:// or tls://HOST:PORT, or a socket's path."
    )
    http: WebAddress | None = Field(None, description="A URL to POST events to, as JSON lines.")
    http_headers: Headers = Field(
        default_factory=dict, description="Headers for `http`, such as Authorization."
    )
    events: EventPatterns = Field(
        ("*",), description="The ids to send, or patterns such as `cowrie.*`."
    )
    queue_mb: float = Field(32, gt=0, description="Events held for each sink while it is away.")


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


def listed_sinks(sinks: SinkSettings, alerts: AlertSettings) -> dict[str, tuple[str, Sink]]:
    """Return each sink by its name in metrics, with the key that set it."""
    found = {}
    if sinks.syslog:
        found["syslog"] = "sinks.syslog", Sink(kind="syslog", url=SecretStr(sinks.syslog))
    if sinks.http:
        found["http"] = "sinks.http", Sink(kind="http", url=sinks.http, headers=sinks.http_headers)
    if alerts.webhook:
        found["webhook"] = "alerts.webhook", Sink(kind="webhook", url=alerts.webhook)
    for number, sink in enumerate(sinks.to, 1):
        name = sink.name or sink.kind
        name = f"{name}-{number}" if name in found else name
        found[name] = f"the sink {name}", sink
    return {
        name: (key, sink.model_copy(update={"events": sink.events or sinks.events}))
        for name, (key, sink) in found.items()
    }
