"""nginx and sshd."""

import itertools
import re
import shlex

from shellgames.events import MachineChanged
from shellgames.posix.errors import Failure
from shellgames.posix.text import decode
from shellgames.programs.call import Call
from shellgames.programs.last_resort import Deferred
from shellgames.programs.registry import program
from shellgames.programs.web.server import WebServer

NGINX_CONF_BYTES = 1 << 16
_NGINX_CONF = "/etc/nginx/nginx.conf"
_NGINX_TOKEN = re.compile(r"""#.*|"[^"]*+"|'[^']*+'|[{};]|(?:\$\{\w+\}|[^\s{};])++""")


@program("nginx", files_only=True, short_name=True)
async def nginx(call: Call) -> int:
    """Starting and stopping are always computed. Only its reports are left to other routes."""
    if call.arguments and "-s" not in call.arguments:
        raise Deferred(_nginx)
    return await _nginx(call)


async def _nginx(call: Call) -> int:
    machine, words = call.memory.machine, call.arguments
    path = dict(itertools.pairwise(words)).get("-c", _NGINX_CONF)
    tests = "-t" in words or "-T" in words
    if "-v" in words or "-V" in words:
        call.write_error(f"nginx version: {WebServer.name}\n")
    elif call.files.credentials.uid:
        raise Failure('[emerg] open() "/run/nginx.pid" failed (13: Permission denied)')
    elif fault := await nginx_fault(call, path):
        call.fail(f"[emerg] {fault}")
        if tests:
            call.warn(f"configuration file {path} test failed")
    elif tests:
        call.warn(f"the configuration file {path} syntax is ok")
        call.warn(f"configuration file {path} test is successful")
        if "-T" in words:
            await call.print(f"# configuration file {path}:")
            await call.write(await call.read_file(path))
    elif "stop" in words or "quit" in words:
        machine.stop_service("nginx")
        call.process.emit(MachineChanged("service", "nginx", "stopped"))
    elif "-s" not in words:
        if (state := machine.services.get("nginx")) and state.running:
            call.warn("[emerg] bind() to 0.0.0.0:80 failed (98: Address already in use)")
            raise Failure("[emerg] still could not bind()")
        machine.start_service("nginx")
        call.process.emit(MachineChanged("service", "nginx", "started"))
    return call.status


async def nginx_fault(call: Call, path: str = _NGINX_CONF) -> str | None:
    """Check a configuration's braces and semicolons, but not its directives or includes."""
    try:
        text = decode((await call.read_file(path))[:NGINX_CONF_BYTES])
    except OSError as error:
        return f'open() "{path}" failed ({error.errno}: {error.strerror})'
    depth, unfinished = 0, False
    for token in _NGINX_TOKEN.finditer(text):
        mark = token[0]
        if mark == "}" and (unfinished or not depth):
            return f'unexpected "}}" in {path}:{text.count(chr(10), 0, token.start()) + 1}'
        if mark[0] != "#":
            depth += (mark == "{") - (mark == "}")
            unfinished = mark not in ("{", "}", ";")
    if not (depth or unfinished):
        return None
    expected = '";" or "}"' if unfinished else '"}"'
    return f"unexpected end of file, expecting {expected} in {path}:{text.count(chr(10)) + 1}"


@program("sshd", options="4 6 D e q t p= o= f= h= E=", lacks="d i T V C= c= g= u=", hint="")
async def sshd(call: Call) -> int:
    """Intruders start a second sshd, under the name of su, as a back door."""
    if "t" in call.options:
        return 0
    if not call.name.startswith("/"):
        call.write_error("sshd re-exec requires execution with an absolute path\r\n")
        return 255
    if call.files.credentials.uid:
        raise Failure("no hostkeys available -- exiting.")
    if call.options.last_of("p", "o", "f"):
        title = ["sshd:", *call.process.argv, "[listener] 0 of 10-100 startups"]
        call.memory.machine.detach(title, 0, "/usr/sbin/sshd")
        call.process.emit(MachineChanged("service", "sshd", shlex.join(call.process.argv)))
    return 0
