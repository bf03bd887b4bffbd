"""Sessions, transcripts and events as lines for a terminal. Every line that leaves is inert."""

from collections.abc import Iterator, Sequence

from shellgames.analysis.entries import Entry, clock_time, duration
from shellgames.analysis.humans import SIGNS
from shellgames.analysis.inert import clipped, undecorated, visible_lines
from shellgames.analysis.selection import marks_of
from shellgames.analysis.sessions import Session
from shellgames.analysis.transcript import Command, Transcript
from shellgames.posix.controls import visible

USER_CHARACTERS, COMMAND_CHARACTERS, MESSAGE_CHARACTERS = 16, 40, 300
# No line of a visitor's starts at the margin, where it could pass for one of ours.
_MARGIN = " " * len("00:00:00")
_HEADINGS = [
    "SESSION",
    "START (UTC)",
    "LENGTH",
    "SOURCE",
    "DECOY",
    "USER",
    "COMMANDS",
    "MARKS",
    "FIRST COMMAND",
]


def session_table(sessions: Sequence[Session]) -> Iterator[str]:
    widths = [*map(len, _HEADINGS)]
    for session in sessions:
        widths = [*map(max, widths, map(len, _row(session)))]
    yield "  ".join(map(str.ljust, _HEADINGS, widths)).rstrip()
    for session in sessions:
        yield "  ".join(map(str.ljust, _row(session), widths)).rstrip()


def transcript_lines(transcript: Transcript) -> Iterator[str]:
    yield from map(visible, _heading(transcript.session))
    yield ""
    for step in transcript.steps:
        time = clock_time(step.time)[-len(_MARGIN) :]
        if isinstance(step, Command):
            yield from _block(f"{time} $", ">", step.input)
            if step.output:
                yield from _block(f"{_MARGIN} |", "|", step.output)
            if remarks := remarks_on(step):
                yield f"{_MARGIN} * {visible(remarks)}"
        else:
            yield from _block(f"{time} *", ":", step.text)
    if transcript.changed_files:
        yield from ("", "Changed files")
    for path, change in sorted(transcript.changed_files.items()):
        kept = transcript.kept_files.get(path)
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


def _row(session: Session) -> list[str]:
    first_command = session.opening[0][: COMMAND_CHARACTERS + 1] if session.opening else ""
    return [
        visible(session.id),
        clock_time(session.start),
        duration(session.end - session.start) + ("" if session.closed else "+"),
        visible(session.source),
        visible(session.decoy),
        clipped(visible(session.username or "-"), USER_CHARACTERS),
        str(session.commands),
        ",".join(marks_of(session)) or "-",
        clipped(visible(first_command), COMMAND_CHARACTERS),
    ]


def _heading(session: Session) -> Iterator[str]:
    length = duration(session.end - session.start) + ("" if session.closed else " so far")
    yield f"Session  {session.id}, of the view {session.stay}"
    yield f"From     {session.source} to {session.decoy}, on {session.sensor}"
    yield f"Start    {clock_time(session.start)} UTC, for {length}"
    if session.client:
        yield f"Client   {session.client}"
    if session.behaviour and session.likely_human:
        yield f"Human    likely: {'; '.join(SIGNS[sign] for sign in session.behaviour.signs)}"


def _block(start: str, continuation: str, text: str) -> Iterator[str]:
    for line in visible_lines(text):
        yield f"{start} {line}".rstrip()
        start = f"{_MARGIN} {continuation}"
