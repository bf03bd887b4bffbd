"""Completions through OpenAI's SDK. llama.cpp and many other servers speak its protocol too."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import asdict
from typing import Any

import httpx2
import openai
from pydantic import ValidationError

from shellgames.backends.contract import ModelError, Reply, Request
from shellgames.backends.dialect import Dialect
from shellgames.backends.loops import read_until_it_loops
from shellgames.backends.responses import Completion, Usage, cause_of, retry_after

MAX_REPLY_BYTES = 2 << 20
MAX_DETAIL_CHARACTERS = 300
CONNECT_SECONDS = 5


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
        self,
        url: str,
        key: str,
        model: str,
        dialect: Dialect,
        *,
        proxy: str | None = None,
        socket: str | None = None,
    ) -> None:
        self._key = key
        self._model = model
        self._dialect = dialect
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
        body: dict[str, Any] = {"messages": [asdict(message) for message in request.messages]}
        if request.schema is not None:
            body["response_format"] = {
                "type": "json_schema",
                "json_schema": {"name": request.role, "strict": True, "schema": request.schema},
            }

        async def send(parameters: dict[str, Any]) -> Reply:
            response = await self._chat(model=self._model, **body, **parameters)
            return self._read(response.content, parameters)

        return await self._complete(send, request)

    async def continue_text(self, request: Request) -> Reply:
        """For llama.cpp alone. The reply is streamed, so that it can be ended once it loops."""
        body = {"prompt": request.text, "stream": True, "timings_per_token": True}

        async def send(parameters: dict[str, Any]) -> Reply:
            # OpenAI has deprecated this route, and the SDK's method for it.
            chunks = await self._client.post(
                "/completions",
                body=body | parameters,
                cast_to=object,
                stream=True,
                stream_cls=openai.AsyncStream[Any],
            )
            async with chunks:
                return await read_until_it_loops(chunks)

        return await self._complete(send, request)

    async def close(self) -> None:
        await self._client.close()

    async def _complete(
        self, send: Callable[[dict[str, Any]], Awaitable[Reply]], request: Request
    ) -> Reply:
        dialect = self._dialect
        while True:
            sent = dialect.parameters(request)
            try:
                return await send(sent)
            except openai.APIStatusError as error:
                words, cause = _words_of(error), cause_of(error.status_code, error.response.text)
                if cause == "refused" and dialect.learn_from_refusal(sent, error.param, words):
                    continue
                if cause == "truncated":
                    dialect.learn_from_reasoning(sent, truncated=True)
                detail = f"HTTP {error.status_code} {self._quote(words)}"
                raise ModelError(cause, detail, retry_after(error.response.headers)) from None
            except (openai.APIError, httpx2.HTTPError, OSError) as error:
                raise ModelError("unreachable", self._quote(_root_cause(error))) from None
            except _TooLong:
                raise ModelError("bad_reply", f"more than {MAX_REPLY_BYTES} bytes") from None

    def _read(self, payload: bytes, sent: dict[str, Any]) -> Reply:
        try:
            completion = Completion.model_validate_json(payload)
        except ValidationError:
            completion = Completion()
        usage = completion.usage or Usage()
        if failure := completion.failure():
            error = ModelError(failure[0], f"HTTP 200 {self._quote(failure[1])}")
            error.prompt_tokens = usage.prompt_tokens
            error.completion_tokens = usage.completion_tokens
            raise error
        if completion.has_hidden_reasoning:
            self._dialect.learn_from_reasoning(sent, truncated=completion.truncated)
        return Reply(
            completion.text, usage.prompt_tokens, usage.completion_tokens, completion.truncated
        )

    def _quote(self, text: str) -> str:
        """Make a server's words fit for a log: one short line, without the key."""
        return ascii(text.replace(self._key, "[key]")[:MAX_DETAIL_CHARACTERS])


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
