"""Running code inside a sandbox, and finding its processes from outside."""

import contextlib
import json
import shlex

import psutil

_ATTEMPT = """
import ctypes, errno, json, os, resource, socket, time
libc = ctypes.CDLL(None, use_errno=True)
def attempt(action):
    try:
        if action() == -1:
            raise OSError(ctypes.get_errno(), "")
    except OSError as error:
        return errno.errorcode[error.errno]
    return "worked"
"""


def python(code):
    return f"python3 -c {shlex.quote(code)}"


SLEEPER = python("import time; open('/tmp/up', 'w').close(); time.sleep(99)")
AWAIT_SLEEPER = "until rm /tmp/up 2>/dev/null; do sleep 0.05; done"


async def attempts(run, **actions):
    """Have `run` evaluate each expression inside. Return "worked" or an errno's name for each."""
    calls = ", ".join(f"{name}=attempt(lambda: {action})" for name, action in actions.items())
    result = await run(python(f"{_ATTEMPT}print(json.dumps(dict({calls})))"))
    assert not result.stderr
    return json.loads(result.stdout)


def jail_processes(host_uid, farm_pid=None):
    """Return this machine's processes that make up the sandboxes of a farm, or of this process."""
    own = set(psutil.Process(farm_pid).children(recursive=True))
    found = set()
    for each in psutil.process_iter(["cmdline", "uids"]):
        is_jail = "agent.main" in " ".join(each.info["cmdline"] or ())
        if is_jail and (each in own or each.info["uids"].real == host_uid):
            with contextlib.suppress(psutil.NoSuchProcess):
                found |= {each, *each.children(recursive=True)}
    return found


def have_ended(processes):
    def has_ended(process):
        try:
            return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    return all(map(has_ended, processes))
