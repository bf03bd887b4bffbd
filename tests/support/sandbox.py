"""Running code inside a sandbox, and finding its processes from outside."""

import json
import shlex
import shutil

import psutil
import pytest

needs_bubblewrap = pytest.mark.skipif(not shutil.which("bwrap"), reason="needs bubblewrap")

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


def really(script):
    """Return a line that runs a script in the sandbox's real shell."""
    return f"{python('import os, sys; os.system(sys.argv[1])')} {shlex.quote(script)}"


def sleeper(mark):
    return f"{python('import time; time.sleep(99)')} {mark}"


async def attempts(run, **actions):
    """Have `run` evaluate each expression inside. Return "worked" or an errno's name for each."""
    calls = ", ".join(f"{name}=attempt(lambda: {action})" for name, action in actions.items())
    result = await run(python(f"{_ATTEMPT}print(json.dumps(dict({calls})))"))
    assert not result.stderr
    return json.loads(result.stdout)


def processes_with(mark):
    everything = psutil.process_iter(["cmdline"])
    return [each for each in everything if mark in (each.info["cmdline"] or ())]


def jail_around(process):
    """Return a sandboxed program's process, its agent's and bubblewrap's."""
    above = [each for each in process.parents()[:3] if each.cmdline()[:1] != ["-bash"]]
    return [process, *above[:2]]


def have_ended(processes):
    def has_ended(process):
        try:
            return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    return all(map(has_ended, processes))
