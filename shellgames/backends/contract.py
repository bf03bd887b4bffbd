"""What passes between a session and the models."""

import hashlib
import json
import uuid
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from enum import IntEnum
from typing import Any, Literal, Protocol, TypeAlias

from shellgames.backends.settings import ModelSettings, Role, Traits

Cause: TypeAlias = Literal[
    "no_model",  # none is configured, or it is still loading
    "budget",
    "overload",
    "cancelled",
    "timeout",
    "rate_limit",
    "unreachable",  # a connection failure, a 5xx or a dead replica
    "refused",  # a bad key, an unknown model or a prompt that is too long
    "quota",  # the account's credit is spent
    "declined",  # the model refused to answer
    "filtered",  # by the provider's content filter
    "provider_error",  # any other error inside an HTTP 200
    "truncated",
    "bad_reply",
]


@dataclass(frozen=True)
class Message:
    role: Literal["system", "user", "assistant"]
    content: str


@dataclass(frozen=True)
class Request:
    """One question for a model.

    With a `schema`, which must suit OpenAI's strict mode, the reply is a JSON object that fits it.
    Without one, the model continues the messages' joined text, with no chat template, up to one of
    `stop`. That is for models whose style is "transcript".
    """

    role: Role | Literal["probe"]
    messages: tuple[Message, ...]
    schema: Mapping[str, Any] | None
    max_tokens: int = 1024  # of the visible reply; a backend adds room for hidden reasoning
    temperature: float = 0.0
    seed: int = 0
    stop: tuple[str, ...] = ()
    may_end_in: str = ""  # a field whose start is a reply by itself, if the tokens run out there

    @property
    def text(self) -> str:
        return "".join(message.content for message in self.messages)

    def digest(self, model: str) -> str:
        """Return a key for everything that decides the reply of the model with this identity."""
        return hashlib.sha256(json.dumps([model, asdict(self)]).encode()).hexdigest()


@dataclass(frozen=True)
class Reply:
    text: str
    prompt_tokens: int
    completion_tokens: int
    truncated: bool = False  # by `max_tokens`; with a schema, only within `may_end_in`
    # `Models` fills in the rest, and adds the tokens of failed attempts to those above.
    data: dict[str, Any] = field(default_factory=dict)  # `text`, parsed and checked by the schema
    model: str = ""  # the identity of who answered, which may be the fallback


class ModelError(Exception):
    """There is no reply. This is for the operator's eyes only."""

    def __init__(self, cause: Cause, detail: str = "", retry_after: float = 0.0) -> None:
        super().__init__(cause, detail, retry_after)
        self.cause = cause
        self.detail = detail
        self.retry_after = retry_after  # in seconds, if the server asked for a pause
        self.prompt_tokens = self.completion_tokens = 0  # of the replies that were unusable

    def __str__(self) -> str:
        return f"{self.cause}: {self.detail}" if self.detail else self.cause


class Priority(IntEnum):
    """A lower number goes first."""

    COMMAND = 0  # a visitor is waiting
    BACKGROUND = 1  # synthesis, or an evaluation on a live farm
    GUESS = 2


@dataclass(frozen=True)
class Ticket:
    """One piece of work, such as a command's answer and its guard check.

    Its requests share one deadline, and are promoted and cancelled together, from any process.
    """

    session: str
    source: str
    priority: Priority = Priority.COMMAND
    id: str = field(default_factory=lambda: uuid.uuid4().hex)
    budgeted: bool = True  # False for the operator's own work: a probe, or an evaluation


@dataclass(frozen=True)
class Serving:
    """The model that has a role."""

    spec: str
    identity: str  # for `Request.digest`
    traits: Traits


class Models(Protocol):
    """How a session reaches the models."""

    async def serving(self) -> Mapping[Role, Serving]:
        """Say who has each role now. A role whose model is absent or loading is left out."""

    async def submit(self, request: Request, ticket: Ticket) -> Reply:
        """Return a reply or raise `ModelError`. Cancelling the call stops the backend too."""

    def promote(self, ticket: Ticket) -> None:
        """A visitor now waits for this ticket's requests, present and future."""

    def cancel(self, ticket: Ticket) -> None:
        """Fail this ticket's requests, present and future, with the cause "cancelled"."""


@dataclass(frozen=True)
class Progress:
    """How far a slow step of loading a model has come."""

    step: str
    done_bytes: int
    total_bytes: int | None  # None while it is not known


Report: TypeAlias = Callable[[Progress], None]
# Returns requests like those that the model with this spec will get from sessions.
Probes: TypeAlias = Callable[[str, ModelSettings], Sequence[Request]]


class Backend(Protocol):
    """One copy of one model."""

    async def start(self, report: Report) -> str:
        """Load the model and return its identity, or raise `OperatorError`."""

    async def complete(self, request: Request, priority: Priority) -> Reply:
        """Make one attempt, or raise `ModelError`. Cancelling the call stops the model."""

    async def healthy(self) -> bool:
        """Say whether this copy can go on, rather than needing a restart."""

    async def close(self) -> None: ...
