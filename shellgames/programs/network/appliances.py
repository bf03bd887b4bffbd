"""The services of the site's hosts that are no decoys: its mail relay, and apt's proxy.

They keep no state, so they run in the session that dials them.
"""

import base64
import contextlib
import email.utils
import secrets

from shellgames.events import ProgramInput
from shellgames.kernel.process import Process
from shellgames.kernel.sockets import Socket
from shellgames.kernel.streams import Stream
from shellgames.memory.site import ROUTER
from shellgames.posix.text import decode, encode
from shellgames.programs.network.bait import check_secret
from shellgames.programs.network.servers import LocalSocket, Server, as_daemon

LINE_BYTES = 2048
MESSAGE_BYTES = 1 << 16  # that are logged
PROXY_PORT = 3142
SMTP_SECRET = "smtp"


class _MailRelay(Server):
    """Takes mail from whoever has the secret `smtp`, logs it, and sends nothing."""

    async def serve(self, stream: Stream) -> None:
        self._stream, self._is_known = stream, False
        name = f"mail.{self.process.memory.machine.decoy.site.domain}"
        line = await self._exchange(f"220 {name} ESMTP Postfix (Debian/GNU)")
        while line is not None and line.upper() != "QUIT":
            verb, *words = line.split() or [""]
            line = await self._exchange(await self._reply(name, verb.upper(), words))
        await stream.write(b"221 2.0.0 Bye\r\n" * (line is not None))

    async def _exchange(self, reply: str) -> str | None:
        await self._stream.write(encode(f"{reply}\r\n"))
        await self.process.budget.checkpoint()
        line = await self._stream.readline()
        return decode(line[:LINE_BYTES]).strip() if line else None

    async def _reply(self, name: str, verb: str, words: list[str]) -> str:
        match verb:
            case "HELO":
                return f"250 {name}"
            case "EHLO":
                offers = name, "PIPELINING", "SIZE 10240000", "AUTH PLAIN LOGIN", "8BITMIME"
                return "".join(f"250-{each}\r\n" for each in offers) + "250 SMTPUTF8"
            case "AUTH":
                return await self._log_in(words)
            case "MAIL" | "RSET" | "NOOP":
                return f"250 2.{int(verb == 'MAIL')}.0 Ok"
            case "RCPT" | "DATA" if not self._is_known:
                return "554 5.7.1 Relay access denied"
            case "RCPT":
                return "250 2.1.5 Ok"
            case "DATA":
                return await self._take_message()
        return "502 5.5.2 Error: command not recognized"

    async def _log_in(self, words: list[str]) -> str:
        async def answer(given: list[str], challenge: str) -> str:
            with contextlib.suppress(ValueError):
                text = given[0] if given else await self._exchange(f"334 {challenge}")
                return decode(base64.b64decode(text or ""))
            return ""

        if words and words[0].upper() == "LOGIN":
            user, password = (
                await answer(words[1:], "VXNlcm5hbWU6"),
                await answer([], "UGFzc3dvcmQ6"),
            )
        else:
            user, password = ["", *(await answer(words[1:], "")).split("\0")][-2:]
        if await check_secret(self.process, password, SMTP_SECRET, service="smtp", user=user):
            self._is_known = True
            return "235 2.7.0 Authentication successful"
        return "535 5.7.8 Error: authentication failed: authentication failure"

    async def _take_message(self) -> str:
        await self._stream.write(b"354 End data with <CR><LF>.<CR><LF>\r\n")
        message = b""
        while (line := await self._stream.readline()).rstrip(b"\r\n") != b"." and line:
            message += line[: MESSAGE_BYTES - len(message)]
            await self.process.budget.checkpoint()
        self.process.emit(ProgramInput("smtp", decode(message)))
        return f"250 2.0.0 Ok: queued as {secrets.token_hex(5).upper()}"


class _PackageProxy(Server):
    """apt-cacher-ng, which refuses whatever is not a package manager's request."""

    async def serve(self, stream: Stream) -> None:
        if await stream.read():
            head = [
                "HTTP/1.1 403 Forbidden file type or location",
                "Content-Length: 0",
                f"Date: {email.utils.formatdate(usegmt=True)}",
                "Server: Debian Apt-Cacher NG/3.7.4",
                "Connection: close",
            ]
            await stream.write(encode("\r\n".join([*head, "", ""])))


_SERVICES: dict[tuple[str, int], tuple[str, type[Server]]] = {
    ("mail", 25): ("postfix", _MailRelay),
    ("mail", 587): ("postfix", _MailRelay),
    ("mirror", PROXY_PORT): ("apt-cacher-ng", _PackageProxy),
    (ROUTER, 53): ("dnsmasq", Server),
}


def _role_at(process: Process, address: str) -> str:
    decoy = process.memory.machine.decoy
    roles = {each.address: each.role for each in decoy.members if each.kind == "appliance"}
    return ROUTER if address == decoy.gateway else roles.get(address, "")


def appliance_ports(process: Process, address: str) -> list[int]:
    return [port for role, port in _SERVICES if role == _role_at(process, address)]


def connect_to_appliance(process: Process, address: str, port: int) -> Socket | None:
    machine, role = process.memory.machine, _role_at(process, address)
    if (role, port) not in _SERVICES:
        return None
    service, kind = _SERVICES[role, port]
    socket = LocalSocket(kind(as_daemon(process), machine.address, port))
    socket.service = service
    return socket
