"""Connections, transcripts and events as lines for a terminal. Every line that leaves is inert."""

from collections.abc import Iterator, Sequence

from shellgames.analysis.behaviour import SIGNS
from shellgames.analysis.connections import Connection
from shellgames.analysis.entries import Entry
from shellgames.analysis.geography import Geography
from shellgames.analysis.inert import clipped, undecorated, visible_lines
from shellgames.analysis.techniques import Rules
from shellgames.analysis.times import clock_time, duration
from shellgames.analysis.transcript import Command, Transcript
from shellgames.posix.controls import visible

USER_CHARACTERS, COMMAND_CHARACTERS, MESSAGE_CHARACTERS = 16, 40, 300
# No line of a visitor's starts at the margin, where it could pass for one of ours.
_MARGIN = " " * len("00:00:00")
_NOVELTIES = {"ssh_key": "key"}


def table(rows: Sequence[dict[str, str]]) -> Iterator[str]:
    """Each row goes from heading to text. A column that is empty throughout is left out."""
    columns = [name for name in rows[0] if any(row[name] for row in rows)]
    texts = [columns, *([visible(row[name]) or "-" for name in columns] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*texts, strict=True)]
    return ("  ".join(map(str.ljust, row, widths)).rstrip() for row in texts)


def connection_row(connection: Connection, geography: Geography) -> dict[str, str]:
    first_command = connection.opening[0][: COMMAND_CHARACTERS + 1] if connection.opening else ""
    return {
        "SESSION": connection.id,
        "START (UTC)": clock_time(connection.start),
        "LENGTH": duration(connection.end - connection.start) + "+" * (not connection.closed),
        "SOURCE": connection.source,
        "FROM": str(geography.of(connection.source)._replace(organization=None)),
        "DECOY": connection.decoy,
        "USER": clipped(visible(connection.username or "-"), USER_CHARACTERS),
        "COMMANDS": str(connection.commands),
        "REACHED": connection.reached,
        "NEW": ",".join(novelties(connection)),
        "MARKS": ",".join(connection.marks) or "-",
        "FIRST COMMAND": clipped(visible(first_command), COMMAND_CHARACTERS),
    }


def novelties(connection: Connection) -> list[str]:
    return [*dict.fromkeys(_NOVELTIES.get(kind, kind) for kind, _ in connection.new)]


def story_lines(story: Sequence[Transcript], rules: Rules, geography: Geography) -> Iterator[str]:
    """Tell of a connection and of its hops to other decoys, in the order in which all happened."""
    yield from map(visible, _heading([each.connection for each in story], rules, geography))
    yield ""
    steps = ((step, each.connection) for each in story for step in each.steps)
    here = story[0].connection
    for step, connection in sorted(steps, key=lambda pair: pair[0].time):
        time = clock_time(step.time)[-len(_MARGIN) :]
        if connection is not here:
            here = connection
            yield visible(f"{time} @ on {here.decoy}, in session {here.id}")
        if isinstance(step, Command):
            yield from _block(f"{time} $", ">", step.input)
            if step.output:
                yield from _block(f"{_MARGIN} |", "|", step.output)
            if remarks := remarks_on(step):
                yield f"{_MARGIN} * {visible(remarks)}"
        else:
            yield from _block(f"{time} *", ":", step.text)
    for each in story:
        if each.changed_files:
            yield ""
            yield visible("Changed files" + f" on {each.connection.decoy}" * (len(story) > 1))
        for path, change in sorted(each.changed_files.items()):
            kept = each.kept_files.get(path)
            yield visible(f"  {change:<11}{path}" + (f"  (kept as {kept})" if kept else ""))


def remarks_on(command: Command) -> str:
    """Say what was unusual about a command, if anything."""
    remarks = [f"{name} by the {way}" for name, way in command.routes.items() if way != "exact"]
    if command.omitted_bytes:
        remarks.append(f"{command.omitted_bytes:,} more bytes of output")
    if command.status:
        remarks.append(f"status {command.status}")
    return "; ".join(remarks)


def event_line(entry: Entry) -> str:
    time, _, record = entry
    text = undecorated(record["output"]).rstrip() if "output" in record else record["message"]
    name = record["eventid"].partition(".")[2]
    origin = f"{clock_time(time)} {record['session']} {record['src_ip']:<15}"
    return visible(f"{origin} {name:<19} {clipped(text, MESSAGE_CHARACTERS)}")


def _heading(story: Sequence[Connection], rules: Rules, geography: Geography) -> Iterator[str]:
    first = story[0]
    length = duration(first.end - first.start) + ("" if first.closed else " so far")
    origin = str(geography.of(first.source))
    source = f"{first.source} ({origin})" if origin else first.source
    yield f"Session  {first.id}" + f", of the view {first.view}" * bool(first.view)
    yield f"From     {source} to {first.decoy}, on {first.sensor}"
    yield f"Start    {clock_time(first.start)} UTC, for {length}"
    if first.client:
        yield f"Client   {first.client}"
    furthest = max(story, key=lambda each: each.depth)
    yield f"Reached  {furthest.reached}" + f", in the campaign {first.campaign}" * bool(
        first.campaign
    )
    if label := {"person": "Human", "agent": "AI agent"}.get(first.behaviour.visitor):
        yield f"{label:8} likely: {'; '.join(SIGNS[sign] for sign in first.behaviour.signs)}"
    techniques = sorted({name for each in story for name in each.techniques})
    for index, name in enumerate(techniques):
        rule = rules.by_id[name]
        yield f"{'' if index else 'ATT&CK':8} {name:9} {rule.name} ({rule.tactic})"
    for index, (kind, value) in enumerate(pair for each in story for pair in each.new):
        yield f"{'' if index else 'New':8} {kind} {clipped(value, MESSAGE_CHARACTERS)}"


def _block(start: str, continuation: str, text: str) -> Iterator[str]:
    for line in visible_lines(text):
        yield f"{start} {line}".rstrip()
        start = f"{_MARGIN} {continuation}"
