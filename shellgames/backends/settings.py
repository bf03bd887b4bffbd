"""The `[model]` section of the configuration."""

import os
import re
from typing import Annotated, Literal, Self, TypeAlias
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, field_validator, model_validator

from shellgames.errors import OperatorError
from shellgames.settings import Settings

Role: TypeAlias = Literal["generator", "refiner", "guard", "synthesis"]
Effort: TypeAlias = Literal["none", "minimal", "low", "medium", "high"]
NO_MODEL = "none"
DEFAULT_LOCAL_MODEL = "HuggingFaceTB/SmolLM2-1.7B-Instruct"


def names_a_path(name: str) -> bool:
    """Tell a local model's path from the name of a Hugging Face repository."""
    return name.startswith(("/", ".", "~")) or name.lower().endswith(".gguf")


def kind_of(spec: str) -> str:
    """Return "openai", "local", "vllm" or "none"."""
    return spec.partition(":")[0].partition("@")[0]


def server_of(spec: str) -> str:
    """Return the SERVER of `openai@SERVER:NAME`, or ""."""
    return spec.partition(":")[0].partition("@")[2]


def is_plain_web_address(url: str) -> bool:
    try:
        parts = urlsplit(url)
        reachable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        return False
    return bool(reachable) and "@" not in parts.netloc and not parts.query


def _normalize(spec: str) -> str:
    kind, colon, name = spec.partition(":")
    kind, name = kind.strip().lower(), name.strip()
    if not colon and kind in (NO_MODEL, "local"):
        return kind
    if not (re.fullmatch(r"local|vllm|openai(@[\w-]+)?", kind) and name and name.isprintable()):
        raise ValueError(
            f"{spec!r} is no model; use none, local[:NAME], openai[@SERVER]:NAME or vllm:NAME"
        )
    if kind == "local" and names_a_path(name):
        name = os.path.abspath(os.path.expanduser(name))
    return f"{kind}:{name}"


def _web_address(url: str) -> str:
    if not is_plain_web_address(url.strip()):  # the message does not repeat it: it may hold a key
        raise ValueError("is not a plain http(s) address; write it like http://127.0.0.1:8000/v1")
    return url.strip()


def parse_spec(spec: str) -> str:
    """Return a model's spec in its one spelling."""
    try:
        return _normalize(spec)
    except ValueError as error:
        raise OperatorError(str(error)) from None


Spec: TypeAlias = Annotated[str, AfterValidator(_normalize)]


# Each kind of backend has its own defaults for these.
Deadline = Annotated[
    float, Field(gt=0, description="Longest wait for a command's answer, with retries.")
]
Reasoning = Annotated[bool, Field(description="Whether a reply starts with written reasoning.")]
Guesses = Annotated[int, Field(ge=0, description="Next commands to answer ahead (k); 0 for none.")]
Context = Annotated[int, Field(ge=1024, description="Size of a prompt and its reply.")]
Style = Annotated[
    Literal["chat", "transcript"],
    Field(description="Ask for JSON in a chat, or have a terminal transcript continued."),
]
Concurrency = Annotated[int, Field(ge=1, description="Requests that one replica runs at once.")]
MaxReplicas = Annotated[int, Field(ge=1, description="Replicas to grow to while requests queue.")]


class Traits(Settings):
    """How to use one kind of backend. The defaults suit a large, fast model."""

    deadline_seconds: Deadline = 18
    reasoning: Reasoning = True
    guesses: Guesses = 5
    context_tokens: Context = 16384
    style: Style = "chat"
    concurrency: Concurrency = 32
    replicas: int = Field(default=1, ge=1, description="Replicas that are always running.")
    max_replicas: MaxReplicas = 1


class OpenAITraits(Traits):
    style: Literal["chat"] = Field(default="chat", description="Chat Completions allows no other.")
    max_replicas: MaxReplicas = 4
    reasoning_effort: Literal["auto"] | Effort = Field(
        default="auto",
        description="Hidden reasoning: none, minimal, low, medium or high; `auto` for the least.",
    )


class Server(OpenAITraits):
    """A `[model.servers.NAME]` table, for models named `openai@NAME:MODEL`."""

    url: Annotated[str, AfterValidator(_web_address)]
    key_variable: str | None = None  # in the environment; None for a server that needs no key


class LocalTraits(Traits):
    deadline_seconds: Deadline = 90  # two cores may need a minute for the first command
    reasoning: Reasoning = False
    guesses: Guesses = 1
    context_tokens: Context = 4096
    style: Style = "transcript"
    concurrency: Concurrency = 1
    threads: int = Field(
        default=0, ge=0, description="CPU threads of one replica; 0 for one a core."
    )


class VllmTraits(Traits):
    context_tokens: Context = 8192
    concurrency: Concurrency = 128
    device: Literal["auto", "gpu", "cpu"] = Field(
        default="auto", description="What a replica reserves; `auto` follows the vLLM build here."
    )
    cpus: int = Field(
        default=0, ge=0, description="CPUs of one replica of a CPU build; 0 for half of a node's."
    )
    tensor_parallel: int = Field(
        default=1, ge=1, description="GPUs that one replica is split over."
    )
    autoscale_seconds: float = Field(
        default=0, ge=0, description="Time that Ray's autoscaler gets to add a node with GPUs."
    )
    gpu_memory: float = Field(
        default=0.9, gt=0, le=1, description="Share of each GPU's memory to use."
    )


class Budgets(Settings):
    """Prompt and completion tokens together. 0 lifts a limit. Counts restart at midnight UTC."""

    session_tokens: int = Field(default=3_000_000, ge=0, description="Tokens for one view.")
    source_tokens: int = Field(
        default=10_000_000, ge=0, description="Tokens for one source in a day."
    )
    daily_tokens: int = Field(
        default=50_000_000, ge=0, description="Tokens for the whole farm in a day."
    )
    guess_share: float = Field(
        default=0.7, ge=0, le=1, description="Share of any budget after which guessing stops."
    )


class ModelSettings(Settings):
    spec: Spec = Field(default="none", description="none, local[:NAME], openai:NAME or vllm:NAME.")
    refiner: Spec | None = Field(
        default=None, description="Model that guesses arguments, if another."
    )
    guard: Spec | None = Field(default=None, description="Model that checks answers, if another.")
    synthesis: Spec | None = Field(
        default=None, description="Model that updates memory, if another."
    )
    fallback: Spec | None = Field(
        default=None, description="Model to ask when a role's own one fails."
    )
    max_waiting: int = Field(
        default=256, ge=1, description="Requests that may queue for one model."
    )
    budgets: Budgets = Field(default_factory=Budgets, description="Limits on tokens.")
    openai: OpenAITraits = Field(default_factory=OpenAITraits, description="For `openai:` models.")
    servers: dict[str, Server] = Field(
        default_factory=dict, description="[More servers](models.md#several-servers), by name."
    )
    local: LocalTraits = Field(default_factory=LocalTraits, description="For `local` models.")
    vllm: VllmTraits = Field(default_factory=VllmTraits, description="For `vllm:` models.")

    @field_validator("servers")
    @classmethod
    def _in_lower_case(cls, servers: dict[str, Server]) -> dict[str, Server]:
        return {name.lower(): server for name, server in servers.items()}

    @model_validator(mode="after")
    def _servers_exist(self) -> Self:
        for spec in filter(
            None, (self.spec, self.refiner, self.guard, self.synthesis, self.fallback)
        ):
            if problem := self._unknown_server(spec):
                raise ValueError(problem)
        return self

    def _unknown_server(self, spec: str) -> str | None:
        if (name := server_of(spec)) and name not in self.servers:
            return (
                f"{spec} names an unknown server; add a table [model.servers.{name}] with its url"
            )
        return None

    def with_spec(self, spec: str) -> Self:
        spec = parse_spec(spec)
        if problem := self._unknown_server(spec):
            raise OperatorError(problem)
        return self.model_copy(update={"spec": spec})

    def role_specs(self) -> dict[Role, str]:
        """Return each role's model. Without a generator, the other roles have no work."""
        if self.spec == NO_MODEL:
            return {}
        specs: dict[Role, str] = {
            "generator": self.spec,
            "refiner": self.refiner or self.spec,
            "guard": self.guard or self.spec,
            "synthesis": self.synthesis or self.spec,
        }
        return {role: spec for role, spec in specs.items() if spec != NO_MODEL}

    def specs(self) -> list[str]:
        """Return every model that has to be loaded, once each."""
        specs = list(self.role_specs().values())
        if specs and self.fallback and self.fallback != NO_MODEL:
            specs.append(self.fallback)
        return list(dict.fromkeys(specs))

    def traits(self, spec: str) -> Traits:
        kind = kind_of(spec)
        if kind == "openai":
            return self.openai_traits(spec)
        return self.local if kind == "local" else self.vllm

    def openai_traits(self, spec: str) -> OpenAITraits:
        return self.servers[name] if (name := server_of(spec)) else self.openai
