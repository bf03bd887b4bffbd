"""The checks that are shell lines. They change nothing."""

import tomllib
from pathlib import Path

from evaluation.audit.tells import Check, Report
from evaluation.audit.visitor import NotJudged, Reply, Visitor

NOT_DEBIAN = "the host has no bash or no dpkg"


class Probe(Check):
    agree: tuple[tuple[str, ...], ...] = ()  # the commands of each group print the same
    succeed: tuple[str, ...] = ()  # each ends with status 0, if its program is installed
    faults: str = ""  # a script that prints a line for each fault
    portable: bool = False  # it needs neither bash nor Debian


def load_probes() -> list[Probe]:
    document = tomllib.loads(Path(__file__).with_suffix(".toml").read_text())
    usual = {"remedy": document.pop("remedy")}
    return [Probe.model_validate({"name": name, **usual, **row}) for name, row in document.items()]


async def run_probes(visitor: Visitor, report: Report) -> bool:
    """Return whether the host has bash and dpkg, which most checks need."""
    is_debian = (await visitor.run('[ -n "$BASH_VERSION" ] && [ -d /var/lib/dpkg ]')).status == 0
    for probe in load_probes():
        if is_debian or probe.portable:
            await _run_probe(probe, visitor, report)
        else:
            report.skipped[probe.name] = NOT_DEBIAN
    return is_debian


async def _run_probe(probe: Probe, visitor: Visitor, report: Report) -> None:
    evidence: list[str] = []
    for line in probe.succeed:
        try:
            reply = await visitor.run(f"command -v {line.split()[0]} >/dev/null || exit 0; {line}")
            evidence += [f"`{line}` {failure(reply)}"] if reply.status != 0 else []
        except NotJudged as reason:
            report.skipped[line] = str(reason)
    try:
        for group in probe.agree:
            evidence += await _disagreements(group, visitor)
        if probe.faults:
            reply = await visitor.run(probe.faults)
            evidence += reply.lines if reply.status is not None else ["the check did not end"]
    except NotJudged as reason:
        report.skipped[probe.name] = str(reason)
        if not evidence:
            return
    report.add(probe, evidence)


def failure(reply: Reply) -> str:
    if reply.status is None:
        return "does not end"
    return f"fails: {reply.lines[0]}" if reply.lines else f"fails with status {reply.status}"


async def _disagreements(commands: tuple[str, ...], visitor: Visitor) -> list[str]:
    said = {line: " ".join((await visitor.run(line)).output.split()) for line in commands}
    if len(set(said.values())) == 1 and all(said.values()):
        return []
    return [f"{text or 'nothing'}, says `{line}`" for line, text in said.items()]
