"""Reads what an OpenAI-compatible server sends back, and names the cause of a failure.

The SDK's own objects are not validated, and a compatible server may send anything.
"""

import contextlib
import re
from collections.abc import Mapping
from http import HTTPStatus

from pydantic import BaseModel, Field

from shellgames.backends.contract import Cause

_QUOTA = re.compile(
    r"insufficient_quota|billing_hard_limit|credit balance|insufficient credit", re.I
)
_FILTER = re.compile(r"content_filter|content_policy|invalid_prompt|input was flagged", re.I)
_OUT_OF_TOKENS = "model output limit was reached"  # OpenAI's 400, when reasoning took them all


class Problem(BaseModel):
    message: str | None = None
    code: str | int | None = None
    type: str | None = None


class _Message(BaseModel):
    content: str | None = None
    refusal: str | None = None
    reasoning: object = None  # Ollama's and vLLM's name
    reasoning_content: object = None  # llama.cpp's and DeepSeek's


class Choice(BaseModel):
    message: _Message = _Message()
    text: str = ""
    finish_reason: str | None = None
    error: Problem | str | None = None


class _Details(BaseModel):
    reasoning_tokens: int | None = None


class Usage(BaseModel):
    prompt_tokens: int = Field(default=0, ge=0)
    completion_tokens: int = Field(default=0, ge=0)
    completion_tokens_details: _Details | None = None


class Completion(BaseModel):
    choices: list[Choice] | None = None
    usage: Usage | None = None
    error: Problem | str | None = None

    @property
    def choice(self) -> Choice:
        return self.choices[0] if self.choices else Choice()

    @property
    def text(self) -> str:
        return self.choice.message.content or self.choice.text

    @property
    def truncated(self) -> bool:
        return self.choice.finish_reason == "length"

    @property
    def has_hidden_reasoning(self) -> bool:
        message, details = self.choice.message, self.usage and self.usage.completion_tokens_details
        shown = message.reasoning or message.reasoning_content
        return bool(
            shown or (details and details.reasoning_tokens) or (self.truncated and not self.text)
        )

    def failure(self) -> tuple[Cause, str] | None:
        """Return the cause and its description, if this HTTP 200 holds no answer."""
        choice = self.choice
        if problem := self.error or choice.error:
            status = problem.code if isinstance(problem, Problem) else None
            cause = cause_of(status if isinstance(status, int) else HTTPStatus.OK, repr(problem))
            words = problem if isinstance(problem, str) else problem.message or ""
            return cause if cause in ("quota", "filtered") else "provider_error", words
        if choice.finish_reason == "error":
            return "provider_error", "the completion ended in an error"
        if choice.finish_reason == "content_filter":
            return "filtered", "the content filter stopped the reply"
        if choice.message.refusal or choice.finish_reason == "refusal":
            return "declined", "the model refused to answer"  # its words may repeat a visitor's
        return None if self.choices else ("bad_reply", "the answer is not a completion")


def cause_of(status: int, body: str) -> Cause:
    if status == HTTPStatus.PAYMENT_REQUIRED or _QUOTA.search(body):
        return "quota"  # at OpenAI a 429, though no wait will end it
    if _FILTER.search(body):
        return "filtered"
    if _OUT_OF_TOKENS in body:
        return "truncated"
    if status == HTTPStatus.TOO_MANY_REQUESTS:
        return "rate_limit"
    if status >= HTTPStatus.INTERNAL_SERVER_ERROR or status == HTTPStatus.REQUEST_TIMEOUT:
        return "unreachable"
    return "refused"


def retry_after(headers: Mapping[str, str]) -> float:
    """Return the pause that the server asks for, in seconds."""
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1)):
        with contextlib.suppress(KeyError, ValueError):  # the second may be a date
            return max(0.0, float(headers[name]) * unit)
    return 0.0
