"""date."""

import time
from datetime import tzinfo

from shellgames.posix.dates import local_zone, parse_date, parse_stamp, strftime
from shellgames.posix.errors import Failure, UsageError
from shellgames.posix.quoting import curly, quoted_if_needed
from shellgames.posix.text import decode
from shellgames.programs.call import Call
from shellgames.programs.files.common import require_operands
from shellgames.programs.formats import choose
from shellgames.programs.registry import program

_ISO_CLOCKS = {"hours": "%H", "minutes": "%H:%M", "seconds": "%T", "ns": "%T,%N"}
_RFC_3339 = {"date": "%F", "seconds": "%F %T%:z", "ns": "%F %T.%N%:z"}


@program(
    "date",
    options="d|date= debug f|file= I=?|iso-8601=? R|rfc-email|rfc-822|rfc-2822 rfc-3339= "
    "r|reference= s|set= u|utc|universal|uct",
    lacks="resolution",
    files_only=True,
)
async def date(call: Call) -> int:
    options, zone = call.options, local_zone({} if "u" in call.options else call.environ)
    sources = {key for key in "dfr" if key in options}
    if len(sources) > 1:
        raise UsageError("the options to specify dates for printing are mutually exclusive")
    if sources and "s" in options:
        raise UsageError("the options to print and set the time may not be used together")
    operand = "".join(require_operands(call, 0, 1))
    stamp = operand if call.operands and not operand.startswith("+") else None
    if stamp is not None and (sources or "s" in options):
        raise UsageError(
            f"the argument {curly(stamp)} lacks a leading '+';\nwhen using an option to specify "
            "date(s), any non-option\nargument must be a format string beginning with '+'"
        )
    template = _template(call, operand)
    if (path := options.get("f")) is not None:
        return await _convert_lines(call, path, template, zone)
    instant = _instant(call, stamp, zone)
    if (stamp is not None or "s" in options) and call.files.credentials.uid:
        call.fail("cannot set date: Operation not permitted")  # for root, NTP sets it back at once
    await call.print(strftime(template, instant, zone))
    return call.status


def _template(call: Call, operand: str) -> str:
    templates = [operand[1:]] if operand.startswith("+") else []
    for key, value in call.options.given:
        if key == "I":
            part = choose(value or "date", "--iso-8601", "hours minutes date seconds ns")
            templates.append("%F" if part == "date" else f"%FT{_ISO_CLOCKS[part]}%:z")
        elif key == "rfc-3339":
            templates.append(_RFC_3339[choose(value, "--rfc-3339", " ".join(_RFC_3339))])
        elif key == "R":
            templates.append("%a, %d %b %Y %T %z")
    if len(templates) > 1:
        raise Failure("multiple output formats specified")
    return templates[0] if templates else "%a %b %e %T %Z %Y"


def _instant(call: Call, stamp: str | None, zone: tzinfo) -> float:
    if (path := call.options.get("r")) is not None:
        try:
            return call.files.stat(path).mtime
        except OSError as error:
            raise Failure(f"{quoted_if_needed(path)}: {error.strerror}") from None
    now, text = time.time(), call.options.get(call.options.last_of("d", "s") or "d", stamp or "now")
    instant = parse_stamp(text, now, zone, year_last=True) if stamp else parse_date(text, now, zone)
    if instant is None:
        raise Failure(f"invalid date {curly(text)}")
    return instant


async def _convert_lines(call: Call, path: str, template: str, zone: tzinfo) -> int:
    async with call.reading(path) as stream:
        while line := await stream.readline():
            text = decode(line).removesuffix("\n")
            if (instant := parse_date(text, time.time(), zone)) is None:
                call.fail(f"invalid date {curly(text)}")
                await call.checkpoint()
            else:
                await call.print(strftime(template, instant, zone))
    return call.status
