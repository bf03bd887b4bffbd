"""logrotate. The host's own logs are rotated by the timeline, so theirs is never due."""

import contextlib
import posixpath
import re
import shlex
import time
from dataclasses import dataclass, field

from shellgames.events import MachineChanged
from shellgames.memory.decoy import DAY_S
from shellgames.posix.errors import Unsupported
from shellgames.posix.globbing import matches
from shellgames.programs.call import Call
from shellgames.programs.last_resort import fallback
from shellgames.timeline.reading import names_in, text_of

MOST = 64  # of files that are included, of logs that a pattern names, and of rotations
_PERIODS = {"daily": "after 1 days", "weekly": "weekly", "monthly": "monthly", "yearly": "yearly"}
_SPANS = {"daily": "day", "weekly": "week", "monthly": "month", "yearly": "year"}
_OPPOSITES = {"notifempty": "ifempty", "nocompress": "compress", "nomissingok": "missingok"}
_SCRIPTS = ("prerotate", "postrotate", "firstaction", "lastaction", "preremove")


@dataclass
class Rule:
    patterns: str = ""
    settings: dict[str, str] = field(default_factory=lambda: {"ifempty": "", "period": "weekly"})


class Logrotate:
    def __init__(self, call: Call) -> None:
        self.call, self.files = call, call.files
        self.defaults, self.rules = Rule(), list[Rule]()

    def say(self, *lines: str) -> None:
        if self.call.options.last_of("d", "v"):
            self.call.write_error("".join(f"{line}\n" for line in lines))

    def complain(self, problem: str) -> None:
        self.call.write_error(f"error: {problem}\n")
        self.call.status = 1

    async def read(self, path: str, shown: str, *, may_include: bool = True) -> None:
        self.say(f"reading config file {shown}")
        rule, names, script = self.defaults, "", ""
        for line in map(str.strip, text_of(self.files, path).splitlines()):
            key, _, value = " ".join(line.split()).partition(" ")
            if script:
                rule.settings[script] += f"{line}\n" * (key != "endscript")
                script *= key != "endscript"
            elif line.startswith(("/", '"', "{")):
                names += line.removesuffix("{") if line.endswith("{") else f"{line}\n"
                if line.endswith("{") and len(self.rules) < 4 * MOST:
                    self.rules.append(rule := Rule(names, {**self.defaults.settings}))
                    names = ""
            elif key == "}":
                rule = self.defaults
            elif key == "include" and may_include:
                self.say(f"including {value}")
                for name in names_in(self.files, value)[:MOST]:
                    await self.read(f"{value}/{name}", name, may_include=False)
            elif key in _OPPOSITES:
                rule.settings.pop(_OPPOSITES[key], None)
            elif key and key[0] != "#" and len(rule.settings) < MOST:
                rule.settings |= {"period": key} if key in _PERIODS else {key: value}
                script = key * (key in _SCRIPTS)
        await self.call.checkpoint()

    def logs_of(self, rule: Rule) -> list[str]:
        logs = []
        for pattern in rule.patterns.replace('"', "").split()[:MOST]:
            directory, name = posixpath.split(pattern)
            found = (each for each in names_in(self.files, directory) if matches(name, each))
            logs += [f"{directory}/{each}" for each in found][:MOST] or [pattern]
        return logs

    async def handle(self, rule: Rule) -> None:
        settings, is_forced = rule.settings, "f" in self.call.options
        count = min(int((re.findall("[0-9]{1,6}", settings.get("rotate", "")) or "0")[0]), MOST)
        when = "forced from command line" if is_forced else _PERIODS[settings["period"]]
        kept = f"{count} rotations" if count else "no old logs will be kept"
        empty = "rotated" if "ifempty" in settings else "not rotated"
        self.say(f"\nrotating pattern: {rule.patterns} {when} ({kept})")
        self.say(f"empty log files are {empty}, old logs are removed")
        due = [path for path in self.logs_of(rule) if self.is_due(path, settings)]
        for path in due:
            self.say(f"rotating log {path}, log->rotateCount is {count}")
            if "d" not in self.call.options:
                await self.rotate(path, count, settings)
        if "postrotate" in settings and not due:
            self.say("not running postrotate script, since no logs were rotated")
        elif "postrotate" in settings:
            self.say("running postrotate script")
            if "d" not in self.call.options:
                await self.call.process.run(
                    ["sh", "-c", settings["postrotate"], "logrotate_script"]
                )

    def is_due(self, path: str, settings: dict[str, str]) -> bool:
        self.say(f"considering log {path}")
        if (inode := self.files.probe(path)) is None:
            if "missingok" not in settings:
                self.complain(f"stat of {path} failed: No such file or directory")
            self.say(f"  log {path} does not exist -- skipping")
            return False
        now, period = time.time(), settings["period"]
        last = time.strftime("%F %H:%M", time.gmtime(min(inode.birth, now) // 3600 * 3600))
        self.say(time.strftime("  Now: %F %H:%M", time.gmtime(now)), f"  Last rotated at {last}")
        if "f" not in self.call.options:
            reason = f"been rotated at {last}, which is less than a {_SPANS[period]} ago"
            if now - inode.birth < DAY_S and period != "daily":
                reason = "already been rotated"
            self.say(f"  log does not need rotating (log has {reason})")
        elif inode.size or "ifempty" in settings:
            self.say("  log needs rotating")
            return inode.is_file
        else:
            self.say("  log does not need rotating (log is empty)")
        return False

    async def rotate(self, path: str, count: int, settings: dict[str, str]) -> None:
        files, run = self.files, self.call.process.run
        for number in reversed(range(1, count + 1)):
            for ending in ("", ".gz"):
                with contextlib.suppress(FileNotFoundError):
                    if number == count:
                        files.unlink(f"{path}.{number}{ending}")
                    else:
                        files.rename(f"{path}.{number}{ending}", f"{path}.{number + 1}{ending}")
        if count:
            await run(["cp", "-p", path, f"{path}.1"])
        # Emptying one of the host's logs, unlike replacing it, lets the timeline write on.
        is_growing = files.tree.growing and files.stat(path).number in files.tree.growing.numbers
        if is_growing or "create" in settings or "copytruncate" in settings:
            files.write(path, b"")
        else:
            files.unlink(path)
        packed = f"{path}.{2 if 'delaycompress' in settings else 1}"
        if "compress" in settings and files.probe(packed):
            await run(["gzip", "-f", packed])


@fallback("logrotate", options="d|debug f|force v|verbose s|state= l|log= skip-state-lock")
async def logrotate(call: Call) -> int:
    if not call.operands:
        raise Unsupported("")
    job, state = Logrotate(call), call.options.get("s", "/var/lib/logrotate/status")
    if "d" in call.options:
        job.say(
            "warning: logrotate in debug mode does nothing except printing debug messages!  "
            "Consider using verbose mode (-v) instead if this is not what you want.\n"
        )
    for path in call.operands[:MOST]:
        if call.files.probe(path):
            await job.read(path, path)
        else:
            job.complain(f"cannot stat {path}: No such file or directory")
    if call.files.credentials.uid and not call.options.last_of("s", "d"):
        job.complain(f"error opening state file {state}: Permission denied")
    if call.status:
        return call.status
    job.say(
        f"Reading state from file: {state}", "Allocating hash table for state file, size 64 entries"
    )
    job.say(f"\nHandling {len(job.rules)} logs")
    for rule in job.rules:
        await job.handle(rule)
        await call.checkpoint()
    if "d" not in call.options:
        call.process.emit(MachineChanged("machine", "logrotate", shlex.join(call.arguments)))
    return call.status
