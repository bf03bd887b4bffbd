"""Completions through OpenAI's SDK. llama.cpp and many other servers speak its protocol too."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import asdict
from http import HTTPStatus
from typing import Any

import httpx2
import openai
from pydantic import BaseModel, Field, ValidationError

from shellgames.backends.contract import Cause, ModelError, Reply, Request

MAX_REPLY_BYTES = 2 << 20
MAX_DETAIL_CHARACTERS = 300
CONNECT_SECONDS = 5
# Reasoning models refuse these by name. They answer well enough without them.
OPTIONAL_PARAMETERS = ("temperature", "seed", "stop")


class _Message(BaseModel):
    content: str | None = None


class _Choice(BaseModel):
    message: _Message = _Message()
    text: str = ""
    finish_reason: str | None = None


class _Usage(BaseModel):
    prompt_tokens: int = Field(default=0, ge=0)
    completion_tokens: int = Field(default=0, ge=0)


class _Completion(BaseModel):
    choices: list[_Choice] = Field(min_length=1)
    usage: _Usage | None = None


class _BoundedBody(httpx2.AsyncByteStream):
    """The SDK reads a whole body into memory, an error's too, however long a server goes on."""

    def __init__(self, body: httpx2.AsyncByteStream) -> None:
        self._body = body

    async def __aiter__(self) -> AsyncIterator[bytes]:
        size = 0
        async for chunk in self._body:
            size += len(chunk)
            if size > MAX_REPLY_BYTES:
                raise _TooLong
            yield chunk

    async def aclose(self) -> None:
        await self._body.aclose()


class _TooLong(openai.OpenAIError):
    """Of the SDK's own family, so that it comes through unwrapped."""


async def _bound(response: httpx2.Response) -> None:
    assert isinstance(response.stream, httpx2.AsyncByteStream)
    response.stream = _BoundedBody(response.stream)


class CompletionClient:
    def __init__(
        self, url: str, key: str, model: str, *, proxy: str | None = None, socket: str | None = None
    ) -> None:
        self._key = key
        self._model = model
        self._refused_parameters: set[str] = set()
        limits = httpx2.Limits(max_connections=None)  # the dispatcher does the limiting
        self._client = openai.AsyncOpenAI(
            base_url=url,
            api_key=key,
            timeout=httpx2.Timeout(None, connect=CONNECT_SECONDS),
            max_retries=0,  # ours know the visitor's deadline, and the fallback
            default_headers={"Accept-Encoding": "identity"},  # so that the bound on size holds
            http_client=httpx2.AsyncClient(
                transport=httpx2.AsyncHTTPTransport(limits=limits, proxy=proxy, uds=socket),
                # A redirect would send the prompt to an address that the operator did not name.
                follow_redirects=False,
                event_hooks={"response": [_bound]},
            ),
        )
        # The SDK imports this on first use, for which no visitor should wait.
        self._chat = self._client.chat.completions.with_raw_response.create

    async def chat(self, request: Request) -> Reply:
        body: dict[str, Any] = {
            "messages": [asdict(message) for message in request.messages],
            "max_completion_tokens": request.max_tokens,
        }
        if request.schema is not None:
            body["response_format"] = {
                "type": "json_schema",
                "json_schema": {"name": request.role, "strict": True, "schema": request.schema},
            }
        return await self._complete(self._chat, request, body)

    async def continue_text(self, request: Request) -> Reply:
        body = {"prompt": request.text, "max_tokens": request.max_tokens}
        return await self._complete(self._text, request, body)

    async def close(self) -> None:
        await self._client.close()

    async def _text(self, **body: object) -> httpx2.Response:
        """OpenAI has deprecated this route, and the SDK's method for it. llama.cpp has not."""
        return await self._client.post("/completions", body=body, cast_to=httpx2.Response)

    async def _complete(
        self, create: Callable[..., Awaitable[Any]], request: Request, body: dict[str, Any]
    ) -> Reply:
        body |= {"model": self._model, "temperature": request.temperature, "seed": request.seed}
        if request.stop:
            body["stop"] = list(request.stop)
        while True:
            body = {name: body[name] for name in body if name not in self._refused_parameters}
            try:
                return _read_completion((await create(**body)).content)
            except openai.APIStatusError as error:
                if error.param not in OPTIONAL_PARAMETERS or error.param not in body:
                    status = error.status_code
                    detail = f"HTTP {status} {self._quote(_words_of(error))}"
                    raise ModelError(_cause_of(status), detail, _retry_after(error)) from None
                self._refused_parameters.add(error.param)
            except (openai.APIConnectionError, httpx2.HTTPError, OSError) as error:
                raise ModelError("unreachable", self._quote(_root_cause(error))) from None
            except _TooLong:
                raise ModelError("bad_reply", f"more than {MAX_REPLY_BYTES} bytes") from None

    def _quote(self, text: str) -> str:
        """Make a server's words fit for a log: one short line, without the key."""
        return ascii(text.replace(self._key, "[key]")[:MAX_DETAIL_CHARACTERS])


def _read_completion(payload: bytes) -> Reply:
    """The SDK's own objects are not validated, and a compatible server may send anything."""
    try:
        completion = _Completion.model_validate_json(payload)
    except ValidationError:
        raise ModelError("bad_reply", "the server's answer is not a completion") from None
    choice, usage = completion.choices[0], completion.usage or _Usage()
    return Reply(
        choice.message.content or choice.text,
        usage.prompt_tokens,
        usage.completion_tokens,
        truncated=choice.finish_reason == "length",
    )


def _words_of(error: openai.APIStatusError) -> str:
    message = error.body.get("message") if isinstance(error.body, dict) else None
    return message if isinstance(message, str) else error.response.text


def _root_cause(error: BaseException) -> str:
    """The SDK says only "Connection error."; the reason is at the end of the chain."""
    words = repr(error)
    cause: BaseException | None = error
    while cause and not isinstance(cause, asyncio.CancelledError):
        words, cause = str(cause) or words, cause.__cause__ or cause.__context__
    return words


def _cause_of(status: int) -> Cause:
    if status == HTTPStatus.TOO_MANY_REQUESTS:
        return "rate_limit"
    if status >= HTTPStatus.INTERNAL_SERVER_ERROR or status == HTTPStatus.REQUEST_TIMEOUT:
        return "unreachable"
    return "refused"


def _retry_after(error: openai.APIStatusError) -> float:
    with contextlib.suppress(ValueError):  # the header may be a date
        return max(0.0, float(error.response.headers.get("Retry-After", 0)))
    return 0.0
