"""HTTP/1 messages, as the decoy's clients and its web server write and read them."""

import email.utils
import re
from collections.abc import Mapping
from http import HTTPStatus
from typing import NamedTuple

from shellgames.kernel.streams import Stream
from shellgames.posix.text import decode, encode

HEAD_BYTES = 32 << 10
BODY_BYTES = 16 << 20
_TYPES = {
    "html": "text/html",
    "php": "text/html",
    "txt": "text/plain",
    "css": "text/css",
    "js": "application/javascript",
    "json": "application/json",
    "svg": "image/svg+xml",
    "png": "image/png",
    "jpg": "image/jpeg",
    "gif": "image/gif",
    "zip": "application/zip",
}
_NGINX_PHRASES = {405: "Not Allowed", 413: "Request Entity Too Large"}


class BadMessage(Exception):
    """Its argument is the first line, which is empty if nothing came."""


class Request(NamedTuple):
    method: str = "GET"
    target: str = "/"
    fields: Mapping[str, str] = {}
    body: bytes = b""
    version: str = "HTTP/1.1"

    @property
    def line(self) -> str:
        return f"{self.method} {self.target} {self.version}"

    def headers(self) -> list[str]:
        return [self.line, *(f"{name}: {value}" for name, value in self.fields.items())]


class Response(NamedTuple):
    status: int
    body: bytes
    fields: Mapping[str, str] = {}
    phrase: str = ""
    version: str = "HTTP/1.1"

    @property
    def content_type(self) -> str:
        return self.fields.get("Content-Type", "application/octet-stream").partition(";")[0]

    @property
    def reason(self) -> str:
        usual = next((each.phrase for each in HTTPStatus if each == self.status), "")
        return self.phrase or _NGINX_PHRASES.get(self.status, usual)

    @property
    def status_line(self) -> str:
        return f"{self.status:d} {self.reason}"

    def headers(self) -> list[str]:
        fields = (f"{name}: {value}" for name, value in self.fields.items())
        return [f"{self.version} {self.status_line}", *fields]

    def head(self) -> bytes:
        return head_of(self.headers())

    def framed_body(self) -> bytes:
        if "Transfer-Encoding" not in self.fields:
            return self.body
        return b"%x\r\n%s\r\n" % (len(self.body), self.body) * bool(self.body) + b"0\r\n\r\n"

    def served_by(self, server: str) -> "Response":
        """Add the fields with which a server starts."""
        date = email.utils.formatdate(usegmt=True)
        return self._replace(fields={"Server": server, "Date": date, **self.fields})


def head_of(lines: list[str]) -> bytes:
    return encode("\r\n".join([*lines, "", ""]))


def whole(status: int, body: bytes, content_type: str, **more: str) -> Response:
    fields = {"Content-Type": content_type, "Content-Length": str(len(body))}
    return Response(status, body, {**fields, **more, "Connection": "keep-alive"})


def content_type(path: str) -> str:
    return _TYPES.get(path.rpartition(".")[2], "application/octet-stream")


def error_page(status: int, server: str = "nginx", **more: str) -> Response:
    title = Response(status, b"").status_line
    page = (
        f"<html>\r\n<head><title>{title}</title></head>\r\n<body>\r\n<center><h1>{title}</h1>"
        f"</center>\r\n<hr><center>{server}</center>\r\n</body>\r\n</html>\r\n"
    )
    return whole(status, encode(page), "text/html", **more).served_by(server)


async def read_request(stream: Stream) -> Request:
    line = await _line(stream)
    if not (parts := re.fullmatch(r"([A-Z]{1,20}) +(/\S*) +(HTTP/1\.[01])", line)):
        raise BadMessage(line)
    fields = await _fields(stream, line)
    return Request(parts[1], parts[2], fields, await _body(stream, fields, 0), parts[3])


async def read_response(stream: Stream, method: str) -> Response:
    line = await _line(stream)
    if not (parts := re.fullmatch(r"(HTTP/1\.[01]) ([1-5][0-9][0-9]) ?(.*)", line)):
        raise BadMessage(line)
    fields, status = await _fields(stream, line), int(parts[2])
    is_empty = method == "HEAD" or status in (204, 304)
    body = b"" if is_empty else await _body(stream, fields, BODY_BYTES)
    return Response(status, body, fields, parts[3], parts[1])


async def _line(stream: Stream) -> str:
    return decode((await stream.readline())[:HEAD_BYTES]).rstrip("\r\n")


async def _fields(stream: Stream, first_line: str) -> dict[str, str]:
    fields, size = {}, 0
    while line := await _line(stream):
        if (size := size + len(line)) > HEAD_BYTES:
            raise BadMessage(first_line)
        name, _, value = line.partition(":")
        fields[name.title().replace("Etag", "ETag")] = value.strip()
    return fields


async def _body(stream: Stream, fields: Mapping[str, str], otherwise: int) -> bytes:
    if "Transfer-Encoding" not in fields:
        length = re.fullmatch(r"[0-9]{1,12}", fields.get("Content-Length", ""))
        return await stream.read_exactly(min(int(length[0]) if length else otherwise, BODY_BYTES))
    body = bytearray()
    for _ in range(BODY_BYTES >> 10):
        size = re.match(r"[0-9a-fA-F]{1,8}", await _line(stream))
        chunk = await stream.read_exactly(
            min(int(size[0], 16) if size else 0, BODY_BYTES - len(body))
        )
        body += chunk
        await _line(stream)
        if not chunk:
            break
    return bytes(body)
