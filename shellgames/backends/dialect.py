"""What one model on one OpenAI-compatible server accepts, learned from its answers.

No route says which parameters a server takes, and names of models are no guide. So the first
request carries them all, and each one that is refused is left out from then on. That includes
both names of the token limit: Ollama reads only `max_tokens`, which OpenAI refuses.

A model may also reason in hidden tokens, which count against the limit. Once a reply shows that,
requests ask for the least effort that the server allows, and get extra room.
"""

import re
from collections.abc import Mapping
from typing import Any, Literal, get_args

from shellgames.backends.contract import Request
from shellgames.backends.settings import Effort

EFFORTS: tuple[Effort, ...] = get_args(Effort)
LIMITS = ("max_tokens", "max_completion_tokens")
OPTIONAL = ("reasoning_effort", "temperature", "seed", "stop", *LIMITS)
REASONING_ROOM_TOKENS = (2048, 8192)  # at first, and after that was too little
BYTES_PER_TOKEN = 2  # low, since some servers refuse a limit that does not fit the context
_UNSUPPORTED = re.compile(
    r"unsupported|not support|unrecognized|unknown|not permitted|both|at the same time", re.I
)


class Dialect:
    def __init__(self, context_tokens: int, effort: Effort | Literal["auto"] = "auto") -> None:
        self._context_tokens = context_tokens
        self._sends_effort = effort != "auto"
        self._efforts = list(EFFORTS[0 if effort == "auto" else EFFORTS.index(effort) :])
        self._refused: set[str] = set()
        self._reasoning_room = 0
        if effort not in ("auto", "none"):
            self._reasoning_room = REASONING_ROOM_TOKENS[0]

    def parameters(self, request: Request) -> dict[str, Any]:
        prompt_tokens = len(request.text.encode()) // BYTES_PER_TOKEN
        spare = max(0, self._context_tokens - prompt_tokens - request.max_tokens)
        room = self._reasoning_room if request.schema else 0  # nothing is hidden outside a chat
        limit = request.max_tokens + min(room, spare)
        parameters: dict[str, Any] = dict.fromkeys(LIMITS, limit)
        parameters |= {"temperature": request.temperature, "seed": request.seed}
        if request.stop:
            parameters["stop"] = list(request.stop)
        if self._sends_effort and self._efforts:
            parameters["reasoning_effort"] = self._efforts[0]
        return {name: value for name, value in parameters.items() if name not in self._refused}

    def learn_from_refusal(self, sent: Mapping[str, Any], param: str | None, message: str) -> bool:
        """Say whether the refusal was of a parameter that the next request will do without."""
        unsupported = bool(_UNSUPPORTED.search(message))
        # A message may go on to name a replacement, so the first name in it is the culprit.
        named = [param, *re.findall(r"\w+", message)] if unsupported else [param]
        if unsupported and "thinking" in message:
            named.append("reasoning_effort")  # Ollama's word for it
        name = next((name for name in named if name in OPTIONAL and name in sent), None)
        if name is None:
            return False
        if name == "reasoning_effort":
            self._efforts = [each for each in self._efforts if each != sent[name]]
        elif name not in LIMITS:
            self._refused.add(name)
        elif unsupported and all(limit in sent for limit in LIMITS):
            if self._refused.isdisjoint(LIMITS):
                self._refused.add(name)
        else:
            return False  # no request goes out without a limit
        return True

    def learn_from_reasoning(self, sent: Mapping[str, Any], *, truncated: bool) -> None:
        """The model spent tokens that its reply does not show."""
        first, most = REASONING_ROOM_TOKENS
        had_room = max(sent.get(limit, 0) for limit in LIMITS) > first
        self._sends_effort = True
        self._reasoning_room = max(self._reasoning_room, most if truncated and had_room else first)
