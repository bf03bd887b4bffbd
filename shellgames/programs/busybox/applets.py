"""The applets that differ from their GNU namesakes in more than their wording."""

import asyncio
import calendar
import hashlib
import posixpath
import time
import zlib
from collections.abc import Mapping
from http import HTTPStatus
from typing import NamedTuple

from shellgames.kernel.processes import process_table
from shellgames.posix.errors import Failure, UsageError
from shellgames.posix.options import Grammar
from shellgames.programs.call import Call
from shellgames.programs.launchers.timing import FOREVER_S
from shellgames.programs.network.dialling import UnknownHost, converse, dial, look_up
from shellgames.programs.network.fetching import BadUrl, Fetched, Url, endpoint, fetch, keep
from shellgames.programs.network.hosts import port_number, resolve
from shellgames.programs.network.http import Response
from shellgames.programs.registry import Main
from shellgames.programs.text.counts import is_number
from shellgames.programs.text.inputs import open_each, redirected, slices, write_pieces

URLS_PER_RUN = 100


class Applet(NamedTuple):
    main: Main
    grammar: Grammar


def _unconnected(host: str, address: str | None) -> Failure:
    if address is None:
        return Failure(f"bad address '{host}'")
    shown = "" if ":" in address else f" ({address})"
    return Failure(f"can't connect to remote host{shown}: Connection refused")


def _url(text: str) -> Url:
    authority = text.split("://", 1)[-1].partition("/")[0].rpartition("@")[2]
    try:
        if authority.endswith(":"):
            raise BadUrl("port")
        return Url.parse(text)
    except BadUrl as error:
        problems = {
            "scheme": f"not an http or ftp url: {text}",
            "port": f"bad port '{authority.rpartition(':')[2]}'",
            "host": f"bad address '{authority}'",
        }
        raise Failure(problems[error.args[0]]) from None


def _answer(url: Url, fetched: Fetched) -> Response:
    if fetched.response is None:
        raise _unconnected(url.host, fetched.address)
    if fetched.response.status >= HTTPStatus.BAD_REQUEST:
        raise Failure(f"server returned error: HTTP/1.1 {fetched.response.status_line}")
    return fetched.response


async def _save(call: Call, url: Url, fetched: Fetched, path: str) -> None:
    body = _answer(url, fetched).body
    keep(call, url, fetched, None if path == "-" else path)
    if path == "-":
        await call.write(body)
        return
    try:
        call.files.write(path, body)
    except OSError as error:
        raise Failure(f"can't open '{path}': {error.strerror}") from None


async def _wget(call: Call) -> int:
    if not call.operands:
        raise UsageError("")
    if not is_number(seconds := call.options.get("T", "0")):
        raise Failure(f"invalid number '{seconds}'")
    tell = call.write_error if "q" not in call.options else lambda text: None
    for url in map(_url, call.operands[:URLS_PER_RUN]):
        named = posixpath.join(call.options.get("P", ""), url.file_name or "index.html")
        path, fetched = call.options.get("O", named), await fetch(call, url)
        if fetched.address:
            authority = url.text.split("/")[2].rpartition("@")[2]
            tell(f"Connecting to {authority} ({endpoint(fetched.address, url.port)})\n")
        size = len(_answer(url, fetched).body)
        if "O" not in call.options and "c" not in call.options and call.files.probe(path):
            raise Failure(f"can't open '{path}': File exists")
        tell("writing to stdout\n" if path == "-" else f"saving to '{path}'\n")
        await _save(call, url, fetched, path)
        amount = size if size < 100_000 else f"{size >> 10}k"
        tell(f"{posixpath.basename(path):<20.20} 100% |{'*' * 32}| {amount:>5}  0:00:00 ETA\n")
        tell("written to stdout\n" if path == "-" else f"'{path}' saved\n")
    return 0


async def _tftp(call: Call) -> int:
    remote = call.options.get("r") or call.options.get("l")
    if not (call.operands and remote and call.options.last_of("g", "p")):
        raise UsageError("")
    url = _url(f"tftp://{':'.join(call.operands[:2])}/{remote.lstrip('/')}")
    if "g" in call.options:
        fetched = await fetch(call, url)
    else:
        fetched = Fetched(look_up(call.process, "tftp", url.host, url.port), None)
    if fetched.address and fetched.response is None:
        raise Failure("sendto: Operation not permitted")
    await _save(call, url, fetched, call.options.get("l") or posixpath.basename(remote))
    return 0


async def _ftpget(call: Call) -> int:
    if len(call.operands) not in (2, 3):
        raise UsageError("")
    host, local, remote = call.operands[0], call.operands[1], call.operands[-1]
    account = f"{call.options.get('u')}:{call.options.get('p', '')}@" * ("u" in call.options)
    url = _url(f"ftp://{account}{host}:{call.options.get('P', '21')}/{remote.lstrip('/')}")
    fetched = await fetch(call, url)
    if "v" in call.options and fetched.address:
        await call.print(f"Connecting to {host} ({fetched.address}:{url.port})")
    await _save(call, url, fetched, local)
    return 0


async def _ftpput(call: Call) -> int:
    if len(call.operands) not in (2, 3):
        raise UsageError("")
    host, port = call.operands[0], port_number(call.options.get("P", "21")) or 21
    raise _unconnected(host, look_up(call.process, "ftpput", host, port))


async def _cal(call: Call) -> int:
    today = time.gmtime()
    *month, year = call.operands[:2] or [str(today.tm_mon), str(today.tm_year)]
    for text, most in zip((year, *month), (9999, 12), strict=False):
        if not is_number(text):
            raise Failure(f"invalid number '{text}'")
        if not 1 <= int(text) <= most:
            raise Failure(f"number {text} is not in 1..{most} range")
    pages = calendar.TextCalendar(calendar.SUNDAY)
    text = (
        pages.formatmonth(int(year), int(month[0])) if month else pages.formatyear(int(year), c=2)
    )
    await call.write(text + f"{'':21}\n" * max(8 - text.count("\n"), 0))
    return 0


async def _checksum(call: Call) -> int:
    async for path, stream in open_each(call, cannot_open="can't open '{bare}'"):
        digest, crc = hashlib.sha3_224(), 0
        async for chunk in call.chunks(stream):
            digest.update(chunk)
            crc = zlib.crc32(chunk, crc)
        if call.program == "crc32":
            await call.print(f"{crc:08x}" + f" {path}" * bool(call.operands))
        else:
            await call.print(f"{digest.hexdigest()}  {path}")
    return call.status


async def _usleep(call: Call) -> int:
    if not call.operands:
        raise UsageError("")
    if not is_number(call.operands[0]):
        raise Failure(f"invalid number '{call.operands[0]}'")
    await asyncio.sleep(min(int(call.operands[0]) / 1e6, FOREVER_S))
    return 0


async def _convert_line_ends(call: Call) -> int:
    direction = call.options.last_of("u", "d") or ("u" if call.program == "dos2unix" else "d")
    for path in call.inputs():
        try:
            content = (await call.read_file(path)).replace(b"\r", b"")
        except OSError as error:
            raise Failure(f"can't open '{path}': {error.strerror}") from None
        content = content.replace(b"\n", b"\r\n") if direction == "d" else content
        async with redirected(call, None if path == "-" else path):
            await write_pieces(call, slices(content))
    return 0


async def _connect(call: Call) -> int:
    if "l" in call.options:
        await asyncio.sleep(FOREVER_S)
    host, *rest = call.operands or [""]
    if not host or (call.program == "nc" and not rest):
        raise UsageError("")
    if (port := port_number(rest[0] if rest else "23")) is None:
        raise Failure(f"bad port '{rest[0]}'")
    try:
        socket = await dial(call.process, call.program, host, port)
    except UnknownHost:
        raise _unconnected(host, None) from None
    except OSError as error:
        address = resolve(call.process, host)
        raise Failure(f"can't connect to remote host ({address}): {error.strerror}") from None
    await converse(call, socket)
    return 0


async def _ps(call: Call) -> int:
    await asyncio.sleep(0)  # so that the rest of its pipeline has started
    await call.print("PID   USER     COMMAND")
    for task in process_table(call.process).values():
        await call.print(
            f"{task.pid:5} {call.memory.accounts.user_name(task.uid):8.8} {task.command}"
        )
    return 0


APPLETS: Mapping[str, Applet] = {
    "wget": Applet(
        _wget,
        Grammar(
            "c|continue q|quiet S|server-response spider O|output-document= o= header= post-data= "
            "post-file= Y= no-check-certificate P|directory-prefix= U|user-agent= T= t= n="
        ),
    ),
    "tftp": Applet(_tftp, Grammar("g p l= r= b=")),
    "ftpget": Applet(_ftpget, Grammar("c v u= p= P=")),
    "ftpput": Applet(_ftpput, Grammar("v u= p= P=")),
    "cal": Applet(_cal, Grammar("")),
    **dict.fromkeys(["crc32", "sha3sum"], Applet(_checksum, Grammar(""))),
    "usleep": Applet(_usleep, Grammar("")),
    **dict.fromkeys(["dos2unix", "unix2dos"], Applet(_convert_line_ends, Grammar("u d"))),
    "nc": Applet(_connect, Grammar("l p= i= w= f= e=")),
    "telnet": Applet(_connect, Grammar("a")),
    "ps": Applet(_ps, Grammar("a A d e f l T w Z o=")),
}
