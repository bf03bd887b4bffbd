"""Capturing a script that reaches its interpreter through a pipe, and so is never a file."""

import functools
import itertools
import re

from shellgames.kernel.process import Process
from shellgames.kernel.streams import PipeEnd

_INTERPRETERS = re.compile(r"(r?bash|d?ash|[kz]?sh|python|perl|php|ruby|node|lua)[\d.]*")
_TAKE_A_VALUE = ("-o", "+o", "-O", "+O", "-W", "-X")
_DESCRIPTOR = re.compile(r"/(?:dev|proc/self)/fd/(\d{1,9})")


def capture_piped_script(process: Process, program: str) -> None:
    if not _INTERPRETERS.fullmatch(program):
        return
    operands = (
        word
        for before, word in itertools.pairwise(process.argv)
        if before not in _TAKE_A_VALUE and (word == "-" or not word.startswith(("-", "+")))
    )
    script = next(operands, "-")
    if script == "-" or "-s" in process.argv:
        script = "/dev/stdin"
    named = _DESCRIPTOR.fullmatch(script)
    if named or script == "/dev/stdin":
        stream = process.descriptors.get(int(named[1]) if named else 0)
        if isinstance(stream, PipeEnd):
            stream.record(functools.partial(process.login.capture, script))
