"""Logs that a test writes event by event, and the commands that read them."""

import contextlib
import io
import json
from datetime import UTC, datetime

from cluster.cli import build_parser
from shellgames import events
from shellgames.log_format import FORMAT, LOG_NAME, to_logged

START = datetime(2025, 3, 1, tzinfo=UTC).timestamp()
ORIGIN = {"sensor": "edge", "src_ip": "198.51.100.7", "dst_ip": "192.0.2.1", "format": FORMAT}
# What would act on a terminal, a browser, a template or a reader's eye if it got through.
HOSTILE = (
    "\x1b]0;title\x07\x1b]52;c;eA==\x07\x1b[6n\x9b2J\r\x08\u202e\u2028"
    '"></code></summary><script>document.title="ran"</script><img src=x>{{7*7}}{input}%s'
)


def run(*arguments):
    """Run a command in this process, and return what it prints."""
    parsed = build_parser().parse_args([*map(str, arguments)])
    out = io.TextIOWrapper(io.BytesIO(), "utf-8", newline="")
    with contextlib.redirect_stdout(out):
        assert parsed.run(parsed) == 0
    out.flush()
    return out.buffer.getvalue().decode()


def json_lines(text):
    return [json.loads(line) for line in text.splitlines()]


def is_inert(text):
    return all(line.isprintable() for line in text.split("\n"))


def line_of(event, session="a1", at=0.0, **origin):
    record = {
        "eventid": event.eventid,
        "timestamp": datetime.fromtimestamp(START + at, UTC).isoformat(),
        "session": session,
        "stay": f"5{session}",
        **ORIGIN | origin,
        **to_logged(event.eventid, event.fields()),
        "message": event.message(event.fields()),
    }
    return f"{json.dumps(record)}\n"


def write_visit(data_dir, session, *steps, at=0.0, user="root", **origin):
    """A step is an event or a line that is entered, and takes a second."""
    login = events.LoginSucceeded(user, "secret") if user else events.LoginFailed("root", "wrong")
    middle = [events.CommandInput(step) if isinstance(step, str) else step for step in steps]
    data_dir.mkdir(exist_ok=True)
    with (data_dir / LOG_NAME).open("a") as log:
        for second, event in enumerate([events.Connected(), login, *middle, events.Closed(0)]):
            log.write(line_of(event, session, at + second, **origin))


def listed(data_dir, *flags):
    return json_lines(run("sessions", "--data-dir", data_dir, "--json", *flags))


def ids(data_dir, *flags):
    return " ".join(each["session"] for each in listed(data_dir, *flags))
