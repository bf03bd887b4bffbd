"""tftp and ftp, for which no host of the site has a server."""

from shellgames.events import DownloadFailed
from shellgames.posix.errors import Failure, Unsupported, UsageError
from shellgames.programs.call import Call
from shellgames.programs.network.dialling import look_up
from shellgames.programs.network.hosts import NO_DNS, port_number
from shellgames.programs.registry import program


@program(
    "tftp",
    options="4 6 v l m= R= c",
)
async def tftp(call: Call) -> int:
    if not call.operands:
        raise UsageError("")
    host, *words = call.operands
    address = look_up(call.process, "tftp", host, 69)
    if "get" in words[:-1]:
        call.process.emit(
            DownloadFailed(f"tftp://{host}/{words[words.index('get') + 1]}", "refused")
        )
    if address is None:
        call.write_error(f"Error: {NO_DNS}\n{host}: unknown host\n")
        return 1
    raise Failure("sendto: Operation not permitted", 71)


@program("ftp", "tnftp", options="4 6 A a d e f g i n p v V o= P=")
async def ftp(call: Call) -> int:
    if not call.operands:
        raise Unsupported("Not connected.")
    host, port = call.operands[0], [*call.operands, "21"][1]
    if (address := look_up(call.process, "ftp", host, port_number(port))) is None:
        raise Failure(f"Can't lookup `{host}:ftp': {NO_DNS}")
    call.warn(f"Can't connect to `{address}:{port}': Connection refused")
    raise Failure(f"Can't connect to `{host}:ftp'")
