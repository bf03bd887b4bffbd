"""Editing the files that say who may do what: visudo, vipw, vigr and chfn; and newgrp."""

import contextlib
import re
import shlex
from collections.abc import Iterator

from shellgames.posix.errors import Failure, Unsupported
from shellgames.programs.accounts import database as db
from shellgames.programs.accounts.asking import ask, own_name
from shellgames.programs.accounts.database import Database
from shellgames.programs.accounts.sudoers import LINE_LENGTH, POLICY_BYTES, policy_files
from shellgames.programs.call import Call
from shellgames.programs.last_resort import fallback
from shellgames.programs.launchers.launch import become
from shellgames.timeline.reading import text_of

SUDOERS = "/etc/sudoers"
_TAG = r"(?:NO)?(?:PASSWD|EXEC|SETENV|LOG_INPUT|LOG_OUTPUT|MAIL|FOLLOW|INTERCEPT)\s*+:\s*+"
_LIST = r"[^\s=,()]++(?:\s*+,\s*+[^\s=,()]++)*+\s*+"
_COMMAND = rf"\s*+(?:\([^()]*+\)\s*+)?(?:{_TAG})*+!*+(?:(?:/|sudoedit)[^,]*+|[A-Z][A-Z0-9_]*+\s*+)"
_OTHER_LINE = re.compile(r"\s*(#(?!\d).*|Defaults.*|@include.*|\w+_Alias\s+[A-Z]\w*\s*=.+)?")
# The parts of a rule. An error is at the place up to which they match.
_RULE = [*map(re.compile, (rf"\s*{_LIST}", _LIST, "=", rf"{_COMMAND}(?:,{_COMMAND})*+", "#.*|$"))]
_GECOS = {"f": "Full Name", "r": "Room Number", "w": "Work Phone", "h": "Home Phone", "o": "Other"}


def _syntax_errors(path: str, text: str) -> Iterator[str]:
    lines = text[:POLICY_BYTES].replace("\\\n", " ").splitlines()
    for number, line in enumerate((each[:LINE_LENGTH] for each in lines), start=1):
        at = 0
        for part in _RULE * (not _OTHER_LINE.fullmatch(line)):
            if not (found := part.match(line, at)):
                marks = "^".ljust(len([*line[at:].split(), ""][0]), "~")
                yield f"{path}:{number}:{at + 1}: syntax error\n{line}\n{' ' * at}{marks}\n"
                break
            at = found.end()


async def _edit(call: Call, path: str) -> None:
    editor = call.environ.get("VISUAL") or call.environ.get("EDITOR") or "editor"
    await call.process.run(["/bin/sh", "-c", f"{editor} {shlex.quote(path)}"])


@fallback("visudo", options="c|check f|file= q|quiet s|strict")
async def visudo(call: Call) -> int:
    path = (*call.operands, call.options.get("f", SUDOERS))[0]
    if "c" not in call.options:
        return await _edit_policy(call, path)
    for each in policy_files(call.files) if path == SUDOERS else [path]:
        try:
            text = (await call.read_file(each))[:POLICY_BYTES].decode(errors="replace")
        except OSError as error:
            raise Failure(f"unable to open {each}: {error.strerror}") from None
        errors = "".join(_syntax_errors(each, text))
        if path == SUDOERS and not errors and call.files.stat(each).permissions != 0o440:
            errors = f"{each}: bad permissions, should be mode 0440\n"
        call.status |= bool(errors)
        if "q" not in call.options:
            call.write_error(errors)
            await call.print(*[f"{each}: parsed OK"] * (not errors))
    return call.status


async def _edit_policy(call: Call, path: str) -> int:
    files, draft, before = call.files, f"{path}.tmp", text_of(call.files, path)
    try:
        files.write(draft, before.encode(errors="surrogateescape"), mode=0o600)
    except OSError as error:
        raise Failure(f"{path}: {error.strerror}") from None
    try:
        answer: str | None = "e"
        while answer == "e":
            await _edit(call, draft)
            if (after := text_of(files, draft)) == before:
                call.warn(f"{draft} unchanged")
                return 0
            call.write_error(errors := "".join(_syntax_errors(path, after)))
            answer = await ask(call, "What now? ") if errors else "Q"
        if answer == "Q":
            files.chmod(draft, 0o440)
            files.rename(draft, path)
    finally:
        with contextlib.suppress(OSError):
            files.unlink(draft)
    return 0


@fallback("vipw", "vigr", options="g|group p|passwd s|shadow q|quiet")
async def vipw(call: Call) -> int:
    is_groups = "g" in call.options or call.process.argv[0].endswith("vigr")
    tables = ("group", "gshadow") if is_groups else ("passwd", "shadow")
    path, twin = (f"/etc/{each}" for each in tables[:: -1 if "s" in call.options else 1])
    if call.files.credentials.uid:
        call.warn("Couldn't lock file: Permission denied")
        raise Failure(f"{path} is unchanged")
    before = text_of(call.files, path)
    await _edit(call, path)
    if text_of(call.files, path) == before:
        call.warn(f"{path} is unchanged")
    else:
        await call.print(
            f"You have modified {path}.", f"You may need to modify {twin} for consistency."
        )
    return 0


@fallback("chfn", options="f|full-name= r|room= w|work-phone= h|home-phone= o|other=")
async def chfn(call: Call) -> int:
    name, database = (*call.operands, own_name(call))[0], Database(call)
    if (row := database.passwd.get(name)) is None:
        raise Failure(f"user '{name}' does not exist")
    if call.files.credentials.uid and name != own_name(call):
        raise Failure("Permission denied.")
    old = dict(zip(_GECOS, [*row[db.COMMENT].split(",", 4), *[""] * 4], strict=False))
    new = dict(call.options.given)
    if not new:
        await call.print(
            f"Changing the user information for {name}",
            "Enter the new value, or press ENTER for the default",
        )
        new = {k: await ask(call, f"\t{v} [{old[k]}]: ") or old[k] for k, v in _GECOS.items()}
    if not db.is_field(comment := ",".join((old | new).values()).removesuffix(",")):
        raise Failure(f"invalid name: '{new.get('f', comment)}'")
    row[db.COMMENT] = comment
    database.save(name, "comment changed")
    return 0


@fallback("newgrp", "sg", hint="")
async def newgrp(call: Call) -> int:
    words, who = (
        [each for each in call.arguments if each not in ("-", "-c")],
        call.files.credentials,
    )
    if call.program == "sg" and not words:
        raise Unsupported("")
    if words:
        if (group := call.memory.accounts.group(words[0])) is None:
            raise Failure(f"group '{words[0]}' does not exist")
        if who.uid and group.gid not in (who.gid, *who.groups):
            await ask(call, "Password: ", hidden=True)
            call.write_error("Invalid password.\n")
            return 1
        call.files.credentials = who._replace(gid=group.gid, groups=(*who.groups, who.gid))
    argv = ["sh", "-c", words[1]] if words[1:] else [call.environ.get("SHELL", "sh")]
    return await become(call, argv, argv[0])
