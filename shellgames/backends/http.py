"""A client of OpenAI's completion protocol, which llama.cpp and many other servers also speak."""

import contextlib
from dataclasses import asdict
from http import HTTPStatus
from typing import Any

import aiohttp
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


class _Problem(BaseModel):
    message: str = ""
    param: str | None = None


class _Failure(BaseModel):
    error: _Problem


class CompletionClient:
    def __init__(
        self, url: str, key: str, model: str, *, proxy: str | None = None, socket: str | None = None
    ) -> None:
        self._url = url.rstrip("/")
        self._key = key
        self._model = model
        self._refused_parameters: set[str] = set()
        self._session = aiohttp.ClientSession(
            connector=aiohttp.UnixConnector(socket, limit=0)
            if socket
            else aiohttp.TCPConnector(limit=0),
            headers={"Authorization": f"Bearer {key}"},
            timeout=aiohttp.ClientTimeout(sock_connect=CONNECT_SECONDS),
            proxy=proxy,
        )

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
        return await self._complete("chat/completions", request, body)

    async def continue_text(self, request: Request) -> Reply:
        body = {"prompt": request.text, "max_tokens": request.max_tokens}
        return await self._complete("completions", request, body)

    async def close(self) -> None:
        await self._session.close()

    async def _complete(self, route: str, request: Request, body: dict[str, Any]) -> Reply:
        body |= {"model": self._model, "temperature": request.temperature, "seed": request.seed}
        if request.stop:
            body["stop"] = request.stop
        while True:
            body = {name: body[name] for name in body if name not in self._refused_parameters}
            response, payload = await self._post(route, body)
            if response.status == HTTPStatus.OK:
                return _read_completion(payload)
            problem = _read_problem(payload)
            if problem.param not in OPTIONAL_PARAMETERS or problem.param not in body:
                detail = f"HTTP {response.status} {self._quote(problem.message)}"
                raise ModelError(_cause_of(response.status), detail, _retry_after(response))
            self._refused_parameters.add(problem.param)

    async def _post(self, route: str, body: dict[str, Any]) -> tuple[aiohttp.ClientResponse, bytes]:
        payload = bytearray()
        try:
            # A redirect would send the prompt to an address that the operator did not name.
            post = self._session.post(f"{self._url}/{route}", json=body, allow_redirects=False)
            async with post as response:
                async for chunk in response.content.iter_any():
                    payload += chunk
                    if len(payload) > MAX_REPLY_BYTES:
                        raise ModelError("bad_reply", f"more than {MAX_REPLY_BYTES} bytes")
        except (aiohttp.ClientError, OSError) as error:
            raise ModelError("unreachable", self._quote(str(error) or repr(error))) from None
        return response, bytes(payload)

    def _quote(self, text: str) -> str:
        """Make a server's words fit for a log: one short line, without the key."""
        return ascii(text.replace(self._key, "[key]")[:MAX_DETAIL_CHARACTERS])


def _read_completion(payload: bytes) -> Reply:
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


def _read_problem(payload: bytes) -> _Problem:
    try:
        return _Failure.model_validate_json(payload).error
    except ValidationError:
        return _Problem(message=payload.decode(errors="replace"))


def _cause_of(status: int) -> Cause:
    if status == HTTPStatus.TOO_MANY_REQUESTS:
        return "rate_limit"
    if status >= HTTPStatus.INTERNAL_SERVER_ERROR or status == HTTPStatus.REQUEST_TIMEOUT:
        return "unreachable"
    return "refused"


def _retry_after(response: aiohttp.ClientResponse) -> float:
    with contextlib.suppress(ValueError):  # the header may be a date
        return max(0.0, float(response.headers.get("Retry-After", 0)))
    return 0.0
