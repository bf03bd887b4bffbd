"""`scp -t` receives and `scp -f` sends. Without either, scp is the client."""

import itertools
import re

from shellgames.programs.call import Call
from shellgames.programs.registry import program
from shellgames.programs.transfer.peer import Broken, Peer
from shellgames.programs.transfer.scp_client import scp_client
from shellgames.programs.transfer.sink import Sink
from shellgames.programs.transfer.source import Source

_SERVER_FLAGS = re.compile(r"-[dfpqrtv]+")


@program("scp")
async def scp(call: Call) -> int:
    given = [*itertools.takewhile(_SERVER_FLAGS.fullmatch, call.arguments)]
    flags, paths = "".join(given), call.arguments[len(given) :]
    if "f" not in flags and "t" not in flags:
        return await scp_client(call)
    if paths[:1] == ["--"]:
        del paths[0]
    peer = Peer(call)
    try:
        await (Source if "f" in flags else Sink)(call, peer, flags).run(paths)
    except Broken as error:
        if error.args:
            await peer.complain(*error.args)
        return 1
    return int(peer.failed)
