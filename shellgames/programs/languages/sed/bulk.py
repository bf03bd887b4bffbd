"""Editing a block of lines at once, where each command treats all of them alike.

That covers most scripts: `s`, `y`, `d` and a last `p`, under a pattern or under line numbers that
take in all of the block or none of it. Anything else is left to the editor's cycle.
"""

from shellgames.posix.patterns import Bounded, Pattern
from shellgames.programs.call import Call
from shellgames.programs.languages.sed.replacing import STEP_CHARACTERS, is_plain, longest_text
from shellgames.programs.languages.sed.script import Command, Substitution
from shellgames.programs.text.inputs import paced

FEW_CHARACTERS = 2048  # edited line by line sooner than a pattern is analysed


async def edit_block(
    call: Call, commands: list[Command], block: str, numbers: range, *, quiet: bool
) -> str | None:
    """Return what is printed for a block that lacks the input's last line, or None."""
    if len(block) < FEW_CHARACTERS or not block.endswith("\n"):
        return None
    plan = _plan(commands, numbers)
    if plan is None or not all(_is_bulk(each, is_last=each is plan[-1]) for each in plan):
        return None
    if (prints := bool(plan) and _prints(plan[-1])) and not quiet:
        return None
    text: str | None = block
    for command in plan:
        if not text:
            break
        text = await _apply(call, command, text)
        if text and len(text) > STEP_CHARACTERS:
            return None
        await call.checkpoint()
    return "" if text and quiet and not prints else text


def _plan(commands: list[Command], numbers: range) -> list[Command] | None:
    """Leave out the commands that the lines' numbers rule out."""
    plan, index = [], 0
    while index < len(commands):
        command = commands[index]
        index += 1
        if command.first and command.first.pattern and command.last is None:
            plan.append(command)
        elif (selects := _selects(command, numbers)) is None:
            return None
        elif selects == command.negated:
            index = command.target if command.name == "{" else index
        elif command.name not in "{}:":
            plan.append(command)
            if command.name == "d":
                break
    return plan


def _selects(command: Command, numbers: range) -> bool | None:
    """Tell whether an address takes all of the lines or none, if it is either."""
    first, last = command.first, command.last
    if first is None or (first.kind == "last" and last is None):
        return first is None
    if first.kind != "line" or numbers[0] == 1:
        return None
    if not command.in_range or last is None:
        is_over = first.number < numbers[0] and (last is None or command.exhausted)
        return False if is_over or first.number > numbers[-1] else None
    lasts = last.kind == "last" or (last.kind != "pattern" and command.range_end > numbers[-1])
    return True if lasts and last.kind != "step" else None


def _prints(command: Command) -> bool:
    return command.name == "p" or bool(command.substitution and "p" in command.substitution.flags)


def _is_bulk(command: Command, *, is_last: bool) -> bool:
    if _prints(command) and not is_last:
        return False
    if command.name in "dp":
        return True
    if command.first and command.first.pattern:
        return False
    if command.name == "y":
        return ord("\n") not in (*command.table, *command.table.values())
    if not (edit := command.substitution) or not is_plain(edit):
        return False
    breaks_lines = any(isinstance(each, str) and "\n" in each for each in edit.replacement)
    changes_case = any(isinstance(each, tuple) for each in edit.replacement)
    return not changes_case and (is_last or not breaks_lines)


async def _apply(call: Call, command: Command, text: str) -> str | None:
    if edit := command.substitution:
        bounded = edit.pattern.for_extents if edit.pattern else None
        assert edit.pattern and bounded
        lines = await _filter(call, edit.pattern, text, keep=True) if _prints(command) else text
        if lines is None or (pieces := bounded.pieces(lines, longest_text(edit))) is None:
            return None
        if len(lines) > 8 * longest_text(edit):
            return None
        return "".join(await paced(call, lambda each: _substitute(bounded, edit, each), pieces))
    if command.name == "y":
        return text.translate(command.table)
    if command.first and command.first.pattern:
        keep = (command.name == "p") != command.negated
        return await _filter(call, command.first.pattern, text, keep=keep)
    return text if command.name == "p" else ""


async def _filter(call: Call, pattern: Pattern, text: str, *, keep: bool) -> str | None:
    if not (bounded := pattern.for_tests) or (pieces := bounded.pieces(text)) is None:
        return None
    return "".join(await paced(call, bounded.matching if keep else bounded.others, pieces))


def _substitute(bounded: Bounded, edit: Substitution, lines: str) -> str:
    """Split at the matches and fill in whole columns, since a template costs far more."""
    every = "g" in edit.flags
    if every and all(isinstance(each, str) for each in edit.replacement):
        return "".join(map(str, edit.replacement)).join(bounded.parts.split(lines))
    splitter = bounded.each if every else bounded.firsts
    parts, stride = splitter.split(lines), splitter.groups + 1
    columns = [parts[:-1:stride]]
    for each in edit.replacement:
        if isinstance(each, int):
            columns.append(parts[each + 1 :: stride])
        else:
            columns.append([str(each)] * (len(parts) // stride))
    columns += [] if every else [parts[stride - 1 :: stride]]
    woven = [""] * (len(parts) // stride * len(columns))
    for index, column in enumerate(columns):
        woven[index :: len(columns)] = column
    return "".join(filter(None, woven)) + parts[-1]  # a group that took no part is None
