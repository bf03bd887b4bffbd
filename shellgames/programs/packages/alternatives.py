"""update-alternatives, on dpkg's own records and links."""

import contextlib
import posixpath
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from shellgames.personas.dpkg_records import ALTERNATIVES
from shellgames.posix.errors import Failure, Unsupported
from shellgames.posix.text import encode
from shellgames.programs.accounts.asking import ask
from shellgames.programs.call import Call
from shellgames.programs.last_resort import fallback
from shellgames.timeline.reading import names_in, text_of

LINKS = "/etc/alternatives"


class Choice(NamedTuple):
    priority: int
    followers: list[str]  # a path, or nothing, for each of the group's


@dataclass
class Group:
    name: str
    link: str
    mode: str = "auto"
    current: str = ""
    followers: dict[str, str] = field(default_factory=dict)  # links, by name
    choices: dict[str, Choice] = field(default_factory=dict)

    @property
    def best(self) -> str:
        return max(self.choices, key=lambda path: self.choices[path].priority, default="")

    def followers_of(self, path: str) -> list[tuple[str, str]]:
        pairs = zip(self.followers, self.choices[path].followers, strict=False)
        return [pair for pair in pairs if pair[1]]


def _load(call: Call, name: str) -> Group:
    lines = iter(text_of(call.files, f"{ALTERNATIVES}/{name}").split("\n"))
    try:
        group = Group(name, mode=next(lines), link=next(lines))
        group.followers = {each: next(lines, "") for each in iter(lines.__next__, "")}
        for path in iter(lines.__next__, ""):
            group.choices[path] = Choice(
                int(next(lines)), [next(lines, "") for _ in group.followers]
            )
    except (StopIteration, ValueError):
        raise Failure(f"error: no alternatives for {name}") from None
    group.choices = {path: each for path, each in group.choices.items() if call.files.probe(path)}
    with contextlib.suppress(OSError):
        group.current = call.files.read_link(f"{LINKS}/{name}")
    return group


async def _save(call: Call, group: Group, path: str) -> None:
    """Write the record, and point the links at `path`. A group with no choice goes."""
    files, record = call.files.generated(), f"{ALTERNATIVES}/{group.name}"
    lines = [
        group.mode,
        group.link,
        *(each for pair in group.followers.items() for each in pair),
        "",
    ]
    for choice, (priority, followers) in sorted(group.choices.items()):
        lines += [choice, str(priority), *followers]
    try:
        files.write(record, encode("\n".join([*lines, "", ""])), mode=0o644)
    except OSError as error:
        raise Failure(f"error: cannot create file '{record}.dpkg-tmp': {error.strerror}") from None
    targets = dict([(group.name, path), *group.followers_of(path)]) if path else {}
    for name, link in {group.name: group.link, **group.followers}.items():
        for place, target in ((f"{LINKS}/{name}", targets.get(name)), (link, f"{LINKS}/{name}")):
            if (old := files.probe(place, follow=False)) and old.is_symlink:
                files.unlink(place)
            if target and name in targets and (not old or old.is_symlink):
                files.symlink(target, place)
        await call.checkpoint()
    if not path:
        files.unlink(record)
    elif path != group.current and "--quiet" not in call.arguments:
        provided = f"{group.link} ({group.name}) in {group.mode} mode"
        await call.print(f"{call.name}: using {path} to provide {provided}")


@fallback("update-alternatives", failure_status=2)
async def update_alternatives(call: Call) -> int:
    match [word for word in call.arguments if word not in ("--quiet", "--verbose", "--force")]:
        case ["--get-selections"]:
            for name in names_in(call.files, ALTERNATIVES):
                group = _load(call, name)
                await call.print(f"{name:<30} {group.mode:<8} {group.current}")
        case ["--list", name]:
            await call.print(*_load(call, name).choices)
        case ["--display", name]:
            await call.print(*_display(_load(call, name)))
        case ["--query", name]:
            await call.print(*_query(_load(call, name)))
        case ["--config", name]:
            await _configure(call, _load(call, name))
        case ["--auto", name]:
            await _choose(call, _load(call, name), "")
        case ["--set", name, path]:
            if path not in (group := _load(call, name)).choices:
                raise Failure(f"error: alternative {path} for {name} not registered; not setting")
            await _choose(call, group, path)
        case ["--install", link, name, path, priority, *_]:
            await _install(call, Group(name, link), path, priority)
        case ["--remove", name, path] if call.files.probe(f"{ALTERNATIVES}/{name}"):
            (group := _load(call, name)).choices.pop(path, None)
            await _choose(call, group, group.current * (group.mode == "manual"))
        case ["--remove", _, _]:
            pass
        case _:
            raise Unsupported("need --display, --query, --list, --config, --set or --install")
    return 0


async def _choose(call: Call, group: Group, path: str) -> None:
    """Choose a path, or with none leave it to the priorities."""
    path = path if path in group.choices else ""
    group.mode = "manual" if path else "auto"
    await _save(call, group, path or group.best)


async def _install(call: Call, group: Group, path: str, priority: str) -> None:
    if not priority.removeprefix("-").isdecimal() or len(priority) > 10:
        raise Failure(f"priority '{priority}' must be an integer")
    if "/" in group.name or not posixpath.isabs(group.link):
        raise Failure(f"error: alternative link is not absolute as it should be: {group.link}")
    if not call.files.probe(path):
        raise Failure(f"error: alternative path {path} doesn't exist")
    if call.files.probe(f"{ALTERNATIVES}/{group.name}"):
        group = _load(call, group.name)
    group.choices[path] = Choice(int(priority), [""] * len(group.followers))
    await _choose(call, group, group.current * (group.mode == "manual"))


def _display(group: Group) -> Iterator[str]:
    yield f"{group.name} - {group.mode} mode"
    yield f"  link best version is {group.best}"
    yield f"  link currently points to {group.current}"
    yield f"  link {group.name} is {group.link}"
    yield from (f"  slave {name} is {link}" for name, link in group.followers.items())
    for path, choice in group.choices.items():
        yield f"{path} - priority {choice.priority}"
        yield from (f"  slave {name}: {target}" for name, target in group.followers_of(path))


def _query(group: Group) -> Iterator[str]:
    heading = ["Slaves:"] * bool(group.followers)
    yield from (f"Name: {group.name}", f"Link: {group.link}", *heading)
    yield from (f" {name} {link}" for name, link in group.followers.items())
    yield from (f"Status: {group.mode}", f"Best: {group.best}", f"Value: {group.current}")
    for path, choice in group.choices.items():
        yield from ("", f"Alternative: {path}", f"Priority: {choice.priority}", *heading)
        yield from (f" {name} {target}" for name, target in group.followers_of(path))


async def _configure(call: Call, group: Group) -> None:
    if not (count := len(group.choices)):
        await call.print(
            f"There is no program which provides {group.name}.", "Nothing to configure."
        )
        return
    width = max(15, *(len(path) + 1 for path in group.choices))
    there = "is 1 choice" if count == 1 else f"are {count} choices"
    await call.print(
        f"There {there} for the alternative {group.name} (providing {group.link}).\n",
        f"  {'Selection':12} {'Path':{width}} {'Priority':10} Status",
        "-" * 60,
    )
    offers = [("auto", group.best), *(("manual", path) for path in group.choices)]
    for number, (mode, path) in enumerate(offers):
        mark = " *"[(mode, path) == (group.mode, group.current)]
        priority = group.choices[path].priority
        await call.print(f"{mark} {number:<12} {path:{width}} {priority:< 10} {mode} mode")
    await call.write("\nPress <enter> to keep the current choice[*], or type selection number: ")
    answer = await ask(call, "") or ""
    if answer in map(str, range(len(offers))):
        await _choose(call, group, offers[int(answer)][1] * (answer != "0"))
