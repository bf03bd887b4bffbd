"""Reading cron's tables."""

import functools
import re
from collections.abc import Iterator
from typing import NamedTuple

from shellgames.memory.lookup import Lookup
from shellgames.timeline.reading import names_in, text_of
from shellgames.timeline.schedules import Schedule, cron_schedule

SPOOL = "/var/spool/cron/crontabs"
TABLES = 64  # in each directory
JOBS_PER_TABLE = 64
_SPECIAL_TIMES = {
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
    "@monthly": "0 0 1 * *",
    "@weekly": "0 0 * * 0",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@hourly": "0 * * * *",
}
_SETTING = re.compile(r"\s*([^\s=]++)\s*=(.*)")
_PLAIN_NAME = re.compile(r"[\w-]+", re.ASCII)  # cron and run-parts skip every other file


class CronJob(NamedTuple):
    table: str  # its path
    user: str
    schedule: Schedule | None  # None for @reboot
    command: str
    environ: tuple[tuple[str, str], ...] = ()

    @property
    def shell_line(self) -> tuple[str, str]:
        """Return the command up to its first bare `%`, and the rest as standard input."""
        command, *lines = (part.replace(r"\%", "%") for part in re.split(r"(?<!\\)%", self.command))
        return command, "".join(f"{line}\n" for line in lines)


def parse_line(line: str) -> tuple[Schedule | None, str] | None:
    """Return a job's schedule and the rest of its line. A `ValueError` has cron's complaint."""
    if not line.strip() or line.lstrip().startswith("#") or _SETTING.match(line):
        return None
    if line.lstrip().startswith("@"):
        name, rest = [*line.split(maxsplit=1), ""][:2]
        if name != "@reboot" and name not in _SPECIAL_TIMES:
            raise ValueError("bad time specifier")
        return None if name == "@reboot" else cron_schedule(_SPECIAL_TIMES[name].split()), rest
    words = line.split(maxsplit=5)
    return cron_schedule(words), "".join(words[5:])


@functools.lru_cache(maxsize=256)
def _jobs(path: str, text: str, owner: str | None) -> tuple[CronJob, ...]:
    jobs, environ = [], dict[str, str]()
    for line in text.split("\n")[:-1]:
        try:
            parsed = parse_line(line)
        except ValueError:
            return ()  # cron ignores the whole table
        if parsed:
            schedule, rest = parsed
            user, command = (owner, rest) if owner else [*rest.split(maxsplit=1), "", ""][:2]
            jobs.append(CronJob(path, user, schedule, command.strip(), (*environ.items(),)))
        elif (setting := _SETTING.match(line)) and not setting[1].startswith("#"):
            environ[setting[1]] = setting[2].strip().strip("'\"")
        if len(jobs) >= JOBS_PER_TABLE:
            break
    return tuple(job for job in jobs if job.command)


def parts_of(files: Lookup, directory: str) -> list[str]:
    """Return the paths that cron or `run-parts` would take from a directory."""
    names = filter(_PLAIN_NAME.fullmatch, names_in(files, directory))
    return [f"{directory}/{name}" for name in names][:TABLES]


def cron_jobs(files: Lookup) -> Iterator[CronJob]:
    for path in ("/etc/crontab", *parts_of(files, "/etc/cron.d")):
        yield from _jobs(path, text_of(files, path), None)
    for user in names_in(files, SPOOL)[:TABLES]:
        yield from _jobs(f"{SPOOL}/{user}", text_of(files, f"{SPOOL}/{user}"), user)
