"""python3, perl and php: their versions and a missing script are known without running them."""

import os
import posixpath

from shellgames.programs.call import Call
from shellgames.programs.last_resort import Deferred
from shellgames.programs.packages.owners import package_version
from shellgames.programs.registry import program

PIPED_SCRIPT_BYTES = 4 << 20


def _script_error(call: Call, inline_options: str) -> tuple[str, OSError] | None:
    """Return the script that was named and why it cannot be read, if it cannot."""
    for word in call.arguments:
        if word.startswith("-"):
            if word == "-" or set(word) & set(inline_options):
                return None
            continue
        try:
            call.files.require(call.files.stat(word), os.R_OK, word)
        except OSError as error:
            return word, error
        break
    return None


async def _read_piped_script(call: Call) -> None:
    """Bots send theirs over SSH, and it is kept only if it arrives before the command ends."""
    if call.arguments[:1] in ([], ["-"]) and not call.stdin.is_terminal:
        left = PIPED_SCRIPT_BYTES
        while left > 0 and (data := await call.stdin.read()):
            left -= len(data)


@program("python3", "python3.11", "python", fallback=True, files_only=True)
async def python(call: Call) -> int:
    if call.arguments in (["-V"], ["--version"]):
        await call.print("Python 3.11.2")
        return 0
    if (failure := _script_error(call, "cmWXh")) is None:
        raise Deferred(_broken_python)
    path, error = posixpath.join(call.files.cwd, failure[0]), failure[1]
    call.warn(f"can't open file '{path}': [Errno {error.errno}] {error.strerror}")
    return 2


async def _broken_python(call: Call) -> int:
    await _read_piped_script(call)
    call.write_error(
        "Fatal Python error: init_fs_encoding: failed to get the Python codec of the filesystem "
        "encoding\nPython runtime state: core initialized\n"
        "ModuleNotFoundError: No module named 'encodings'\n"
    )
    return 1


@program("perl", "perl5.36.0", fallback=True, files_only=True)
async def perl(call: Call) -> int:
    if (failure := _script_error(call, "eEIMvVh")) is None:
        raise Deferred(_broken_perl)
    call.write_error(f'Can\'t open perl script "{failure[0]}": {failure[1].strerror}\n')
    return failure[1].errno or 2


async def _broken_perl(call: Call) -> int:
    if call.arguments in (["-v"], ["--version"]):
        await call.print(
            "",
            "This is perl 5, version 36, subversion 0 (v5.36.0) built for "
            "x86_64-linux-gnu-thread-multi",
            "",
            "Copyright 1987-2022, Larry Wall",
            "",
        )
        return 0
    await _read_piped_script(call)
    call.write_error("Out of memory!\n")
    return 1


@program("php", "php8.2", fallback=True, files_only=True)
async def php(call: Call) -> int:
    if call.arguments in (["-v"], ["--version"]):
        version = package_version(call.memory.machine, "php8.2-cli").partition("-")[0]
        await call.print(
            f"PHP {version} (cli) (NTS)",
            "Copyright (c) The PHP Group",
            f"Zend Engine v4{version[1:]}, Copyright (c) Zend Technologies",
            f"    with Zend OPcache v{version}, Copyright (c), by Zend Technologies",
        )
        return 0
    if (failure := _script_error(call, "rSdcimh")) is None:
        raise Deferred(_broken_php)
    await call.print(f"Could not open input file: {failure[0]}")
    return 1


async def _broken_php(call: Call) -> int:
    await _read_piped_script(call)
    call.write_error("\nmmap() failed: [12] Cannot allocate memory\nCan't initialize heap\n")
    return 255
