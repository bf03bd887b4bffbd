"""A URL that takes JSON by POST."""

from collections.abc import Awaitable, Callable, Mapping
from typing import TypeAlias

import aiohttp
from yarl import URL

from ssh_gateway.sinks.delivery import Rejected, Undelivered

BATCH_BYTES = 512 << 10  # nginx takes 1 MiB unless told otherwise
_NEVER_TAKEN = (400, 413, 422)  # the body is at fault, so trying again would block all the rest

Check: TypeAlias = Callable[[aiohttp.ClientResponse], Awaitable[None]]  # may raise `Undelivered`


class WebDestination:
    """Follows no redirect and uses no proxy: the operator named this address and no other."""

    def __init__(
        self,
        key: str,
        url: str,
        headers: Mapping[str, str],
        *,
        batched: bool,
        check: Check | None = None,
    ) -> None:
        self._check = check
        self._url = URL(url)
        self.name = f"{key} ({self._url.host_port_subcomponent})"
        self.batch_bytes = BATCH_BYTES if batched else 0
        content_type = "application/x-ndjson" if batched else "application/json"
        own = {"content-type": content_type, "user-agent": "shellgames"}
        self._headers = own | {name.lower(): value for name, value in headers.items()}
        self._client: aiohttp.ClientSession | None = None

    async def send(self, messages: list[bytes]) -> None:
        self._client = self._client or aiohttp.ClientSession(
            headers=self._headers, cookie_jar=aiohttp.DummyCookieJar()
        )
        body = b"\n".join([*messages, b""])
        try:
            async with self._client.post(self._url, data=body, allow_redirects=False) as response:
                status = response.status
                if self._check:
                    await self._check(response)
        except aiohttp.ClientConnectorCertificateError as error:
            raise error.certificate_error from None
        except aiohttp.ClientConnectorError as error:
            raise error.os_error from None
        if not 200 <= status < 300:
            raise (Rejected if status in _NEVER_TAKEN else Undelivered)(f"HTTP status {status}")

    async def close(self) -> None:
        if client := self._client:
            self._client = None
            await client.close()
