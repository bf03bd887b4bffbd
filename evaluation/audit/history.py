"""Running each account's shell history again, as a curious visitor might."""

import re
from collections.abc import Callable

from evaluation.audit.probes import failure
from evaluation.audit.tells import Check, Report
from evaluation.audit.visitor import NotJudged, Visitor, quoted

LINES = 200  # the last of each history
CHECK = Check(
    name="history",
    likelihood="possible",
    problem="Lines of a shell history fail when they are typed again.",
    remedy="Add the package or file that the line needs, or take the line out of the history.",
)
_ACCOUNTS = """
while IFS=: read -r user _ _ _ _ home shell; do
  [[ $shell = */bash && -s $home/.bash_history ]] && echo "$user:$home"
done < /etc/passwd
"""
_LEAVES = re.compile(r"(sudo )?(exit|logout|exec|reboot|shutdown|poweroff)\b|#")
# A decoy in this process has no site around it.
_NEEDS_A_PEER = re.compile("connect to host|No route to host|Could not resolve")
_NEEDS_A_TERMINAL = re.compile("not (to |from )?a (terminal|tty)")


async def replay_histories(visitor: Visitor, visit: Callable[[], Visitor], report: Report) -> None:
    """The lines change things, so `visit` gives each account a new view."""
    evidence = []
    for account in (await visitor.run(_ACCOUNTS)).lines:
        user, _, home = account.partition(":")
        history = await visitor.run(f"tail -n {LINES} {quoted(home)}/.bash_history")
        owner = visit()
        try:
            evidence += await _replay(history.lines, user, owner, report)
        finally:
            await owner.terminal.close()
    report.add(CHECK, evidence)


async def _replay(lines: list[str], user: str, owner: Visitor, report: Report) -> list[str]:
    evidence = []
    for line in (each for each in lines if not _LEAVES.match(each)):
        # The line before may have ended the shell.
        await owner.terminal.type(f'[ "$USER" = {quoted(user)} ] || su - {quoted(user)}')
        try:
            reply = await owner.errors_of(line)
            if reply.status and _NEEDS_A_PEER.search(reply.output):
                raise NotJudged("it needs another host")
            if reply.status is None or (reply.status and _NEEDS_A_TERMINAL.search(reply.output)):
                raise NotJudged("it waits for input")
            if reply.status and reply.lines:  # a grep that finds nothing has not failed
                evidence.append(f"{user}: `{line}` {failure(reply)}")
        except NotJudged as reason:
            report.skipped[line] = str(reason)
    return evidence
