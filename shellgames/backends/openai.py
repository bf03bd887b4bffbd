"""`openai:NAME`: OpenAI, or any server with a compatible Chat Completions route."""

import urllib.request
from urllib.parse import urlsplit

from shellgames.backends.contract import Priority, Reply, Report, Request
from shellgames.backends.dialect import Dialect
from shellgames.backends.http import CompletionClient
from shellgames.backends.settings import OpenAITraits


class OpenAIBackend:
    def __init__(self, name: str, url: str, key: str, traits: OpenAITraits) -> None:
        address = urlsplit(url)
        self._identity = f"openai:{name}@{address.netloc}{address.path.rstrip('/')}"
        direct = urllib.request.proxy_bypass(address.netloc)
        proxy = None if direct else urllib.request.getproxies().get(address.scheme)
        dialect = Dialect(traits.context_tokens, traits.reasoning_effort)
        self._client = CompletionClient(url, key, name, dialect, proxy=proxy)

    async def start(self, report: Report) -> str:
        return self._identity

    async def complete(self, request: Request, priority: Priority) -> Reply:
        return await self._client.chat(request)

    async def healthy(self) -> bool:
        return True  # restarting the client would not mend the server

    async def close(self) -> None:
        await self._client.close()
