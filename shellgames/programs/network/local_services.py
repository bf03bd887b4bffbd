"""What the machine's own services say to a client on the same machine."""

import email.utils
import posixpath
import re
from http import HTTPStatus
from typing import NamedTuple

from shellgames.kernel.network import service_at
from shellgames.kernel.process import Process
from shellgames.kernel.streams import Stream
from shellgames.posix.text import decode, encode
from shellgames.programs.network.servers import Server, server

REQUEST_BYTES = 1 << 13
PAGE_BYTES = 4 << 20
CONFIGURATION_BYTES = 1 << 14
WEB_SERVERS = {"nginx": "nginx/1.22.1", "apache2": "Apache/2.4.65 (Debian)"}
_SITES = "/etc/nginx/sites-enabled"
_TYPES = {"html": "text/html", "php": "text/html", "txt": "text/plain", "css": "text/css"}


class Response(NamedTuple):
    status: HTTPStatus
    body: bytes
    content_type: str = "application/octet-stream"
    server: str = "nginx"

    @property
    def status_line(self) -> str:
        return f"{self.status.value} {self.status.phrase}"

    def headers(self) -> list[str]:
        return [
            f"HTTP/1.1 {self.status_line}",
            f"Server: {self.server}",
            f"Date: {email.utils.formatdate(usegmt=True)}",
            f"Content-Type: {self.content_type}",
            f"Content-Length: {len(self.body)}",
            "Connection: keep-alive",
        ]

    def head(self) -> bytes:
        return encode("\r\n".join([*self.headers(), "", ""]))


def content_type(path: str) -> str:
    return _TYPES.get(path.rpartition(".")[2], "application/octet-stream")


def error_page(status: HTTPStatus, server: str = "nginx") -> Response:
    title = f"{status.value} {status.phrase}"
    page = (
        f"<html>\r\n<head><title>{title}</title></head>\r\n<body>\r\n<center><h1>{title}</h1>"
        f"</center>\r\n<hr><center>{server}</center>\r\n</body>\r\n</html>\r\n"
    )
    return Response(status, encode(page), "text/html", server)


def serve_page(process: Process, service: str, target: str) -> Response:
    """Answer a GET from the files of the web root. PHP's code is left out, and never run."""
    files, server = process.files.acting_as(), WEB_SERVERS[service]
    path = _web_root(process) + posixpath.normpath("/" + target.partition("?")[0].lstrip("/"))
    if files.is_directory(path):
        indexes = (f"{path}/index.{kind}" for kind in ("html", "php", "nginx-debian.html"))
        path = next((each for each in indexes if files.probe(each)), path)
    inode = files.probe(path)
    if inode is None or not inode.is_file or inode.size > PAGE_BYTES:
        return error_page(HTTPStatus.FORBIDDEN if inode else HTTPStatus.NOT_FOUND, server)
    body = files.read(path)
    if path.endswith(".php"):
        first, *blocks = body.split(b"<?")
        body = first + b"".join(block.partition(b"?>")[2] for block in blocks)
    return Response(HTTPStatus.OK, body, content_type(path), server)


def _web_root(process: Process) -> str:
    files = process.files.acting_as()
    for name in sorted(files.list(_SITES))[:4] if files.is_directory(_SITES) else ():
        inode = files.probe(f"{_SITES}/{name}")
        text = decode(files.tree.read(inode, 0, CONFIGURATION_BYTES)) if inode else ""
        if root := re.search(r"^[ \t]*root[ \t]+(/[^;\s]+);", text, re.MULTILINE):
            return root[1]
    return "/var/www/html"


@server(*WEB_SERVERS)
class WebServer(Server):
    """Answers one request, and then hangs up."""

    async def page(self, service: str, target: str) -> Response:
        return serve_page(self.process, service, target)

    async def serve(self, stream: Stream) -> None:
        service = service_at(self.process.memory.machine, "127.0.0.1", self.port) or "nginx"
        if not (words := decode(await stream.read(REQUEST_BYTES)).split()):
            return
        if len(words) > 1 and words[0] in ("GET", "HEAD"):
            response = serve_page(self.process, service, words[1])
        else:
            response = error_page(HTTPStatus.BAD_REQUEST, WEB_SERVERS[service])
        await stream.write(response.head() + (b"" if words[0] == "HEAD" else response.body))
