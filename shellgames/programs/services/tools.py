"""What git and pip do with no sandbox."""

import re

from shellgames.events import DownloadFailed
from shellgames.posix.errors import Unsupported
from shellgames.programs.call import Call
from shellgames.programs.network.curl import connection_failure
from shellgames.programs.network.dialling import look_up
from shellgames.programs.network.fetching import BadUrl, Url
from shellgames.programs.registry import program

GIT_FAILURE = 128


@program("git", fallback=True, files_only=True)
async def git(call: Call) -> int:
    """With a sandbox that has no room just now. The address is what matters."""
    address = next((word for word in call.arguments if "://" in word), None)
    if not (address and "clone" in call.arguments):
        raise Unsupported("Resource temporarily unavailable")
    problem = _clone(call, address)
    call.write_error(f"fatal: {problem}\n")
    return GIT_FAILURE


def _clone(call: Call, address: str) -> str:
    try:
        url = Url.parse(re.sub("^(git|ssh):", "https:", address.rstrip("/")))
    except BadUrl:
        return f"unable to access '{address}': URL using bad/illegal format or missing URL"
    call.write_error(f"Cloning into '{url.file_name.removesuffix('.git')}'...\n")
    problem = f"Could not resolve host: {url.host}"
    if look_up(call.process, "git", url.host, url.port):
        problem = connection_failure(url)
    call.process.emit(DownloadFailed(address, problem))
    return f"unable to access '{url.text.rstrip('/')}/': {problem}"


@program("pip", "pip3", fallback=True, files_only=True)
async def pip(call: Call) -> int:
    if call.arguments in (["-V"], ["--version"]):
        await call.print("pip 23.0.1 from /usr/lib/python3/dist-packages/pip (python 3.11)")
        return 0
    if "install" not in call.arguments:
        raise Unsupported("unknown command")
    call.write_error(
        "error: externally-managed-environment\n\n× This environment is externally managed\n"
    )
    return 1
