"""The commands on keys. Each takes the keyspace and then its arguments, which fix its arity."""

import fnmatch
import inspect
import itertools
import random
import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from shellgames.databases.redis.keyspace import Keyspace
from shellgames.databases.redis.protocol import OK, Refusal, Reply, Status


class Command(NamedTuple):
    run: Callable[..., Reply]
    writes: bool


COMMANDS: dict[str, Command] = {}


def _command(*names: str, writes: bool = False) -> Callable[[Callable[..., Reply]], None]:
    return lambda run: COMMANDS.update(dict.fromkeys(names, Command(run, writes)))


def wrong_arity(name: str) -> Refusal:
    return Refusal(f"ERR wrong number of arguments for '{name}' command")


def check_arity(name: str, function: Callable[..., object], *arguments: object) -> None:
    try:
        inspect.signature(function).bind(*arguments)
    except TypeError:
        raise wrong_arity(name) from None


def integer(text: str) -> int:
    if not re.fullmatch(r"-?[0-9]{1,18}", text):
        raise Refusal("ERR value is not an integer or out of range")
    return int(text)


def matching(names: Iterable[str], pattern: str) -> list[str]:
    return [name for name in names if fnmatch.fnmatchcase(name, pattern[:256])]


def _pairs(name: str, words: Sequence[str]) -> list[tuple[str, str]]:
    if not words or len(words) % 2:
        raise wrong_arity(name)
    return [*zip(words[::2], words[1::2], strict=True)]


def _span(items: list[Any], start: str, stop: str) -> list[Any]:
    return items[integer(start) : integer(stop) + 1 or None]


def _remove(members: dict[str, Any], names: Iterable[str]) -> int:
    return sum(members.pop(name, None) is not None for name in names)


def _add(members: dict[str, Any], new: Iterable[tuple[str, object]]) -> int:
    before = len(members)
    members.update(new)
    return len(members) - before


@_command("set", writes=True)
def _set(space: Keyspace, name: str, text: str, *options: str) -> Reply:
    if not (
        given := re.fullmatch(
            r"(?: (?:(nx)|(xx)|(e|p)x (\S+)))*", "".join(f" {o}" for o in options).lower()
        )
    ):
        raise Refusal("ERR syntax error")
    if (given[1] and name in space.keys) or (given[2] and name not in space.keys):
        return None
    space.put(name, text)
    if given[3]:
        space.keys[name][2] = space.now + integer(given[4]) / (1000 if given[3] == "p" else 1)
    return OK


@_command("setex", writes=True)
def _set_expiring(space: Keyspace, name: str, seconds: str, text: str) -> Reply:
    return COMMANDS["set"].run(space, name, text, "ex", seconds)


@_command("setnx", writes=True)
def _set_new(space: Keyspace, name: str, text: str) -> Reply:
    return int(COMMANDS["set"].run(space, name, text, "nx") is not None)


@_command("mset", writes=True)
def _set_many(space: Keyspace, *words: str) -> Reply:
    for name, text in _pairs("mset", words):
        space.put(name, text)
    return OK


@_command("append", writes=True)
def _append(space: Keyspace, name: str, text: str) -> Reply:
    space.put(name, (space.value(name, "string") or "") + text, keeps_expiry=True)
    return len(space.keys[name][1])


@_command("incrby", writes=True)
def _increase(space: Keyspace, name: str, step: str) -> Reply:
    number = integer(space.value(name, "string") or "0") + integer(step)
    space.put(name, str(number), keeps_expiry=True)
    return number


@_command("rename", writes=True)
def _rename(space: Keyspace, name: str, new: str) -> Reply:
    if name not in space.keys:
        raise Refusal("ERR no such key")
    space.keys[new] = space.keys.pop(name)
    return OK


@_command("expire", writes=True)
def _expire(space: Keyspace, name: str, seconds: str) -> Reply:
    if key := space.keys.get(name):
        key[2] = space.now + integer(seconds)
    return int(bool(key))


@_command("persist", writes=True)
def _persist(space: Keyspace, name: str) -> Reply:
    key = space.keys.get(name, [None] * 3)
    expires, key[2] = key[2], None
    return int(bool(expires))


@_command("ttl")
def _time_to_live(space: Keyspace, name: str) -> Reply:
    key = space.keys.get(name)
    return -2 if key is None else round(key[2] - space.now) if key[2] else -1


@_command("scan")
def _scan(space: Keyspace, cursor: str, *options: str) -> Reply:
    given = {name.lower(): value for name, value in zip(options[::2], options[1::2], strict=False)}
    start, count = max(0, integer(cursor)), max(1, integer(given.get("count", "10")))
    names = matching([*space.keys][start : start + count], given.get("match", "*"))
    return [str(start + count) if start + count < len(space.keys) else "0", names]


@_command("flushdb", writes=True)
def _flush(space: Keyspace, _how: str = "") -> Reply:
    space.keys.clear()
    return OK


@_command("flushall", writes=True)
def _flush_all(space: Keyspace, _how: str = "") -> Reply:
    for keys in space.databases:
        keys.clear()
    return OK


@_command("lpush", writes=True)
def _push_left(space: Keyspace, name: str, item: str, *more: str) -> Reply:
    space.value(name, "list")[:0] = [*reversed(more), item]
    return len(space.keys[name][1])


@_command("rpush", writes=True)
def _push_right(space: Keyspace, name: str, item: str, *more: str) -> Reply:
    space.value(name, "list").extend([item, *more])
    return len(space.keys[name][1])


@_command("ltrim", writes=True)
def _trim(space: Keyspace, name: str, start: str, stop: str) -> Reply:
    items = space.value(name, "list")
    items[:] = _span(items, start, stop)
    return OK


@_command("hmset", writes=True)
def _set_fields(space: Keyspace, name: str, *words: str) -> Reply:
    space.value(name, "hash").update(_pairs("hmset", words))
    return OK


@_command("hincrby", writes=True)
def _increase_field(space: Keyspace, name: str, field: str, step: str) -> Reply:
    fields = space.value(name, "hash")
    fields[field] = str(integer(fields.get(field, "0")) + integer(step))
    return int(fields[field])


@_command("zadd", writes=True)
def _add_scored(space: Keyspace, name: str, *words: str) -> Reply:
    pairs = _pairs("zadd", words)
    if not all(re.fullmatch(r"-?[0-9]{1,18}(\.[0-9]+)?", score) for score, _ in pairs):
        raise Refusal("ERR value is not a valid float")
    return _add(space.value(name, "zset"), ((member, float(score)) for score, member in pairs))


def _ranked(space: Keyspace, name: str, start: str, stop: str, scores: str, step: int) -> Reply:
    ranked = sorted(space.value(name, "zset").items(), key=lambda pair: pair[::-1])[::step]
    pairs = (
        (member, f"{score:.17g}")[: 1 + bool(scores)]
        for member, score in _span(ranked, start, stop)
    )
    return [*itertools.chain(*pairs)]


def _pop(space: Keyspace, name: str, index: int) -> Reply:
    items: list[str] = space.value(name, "list")
    return items.pop(index) if items else None


_READING: dict[str, Callable[..., Reply]] = {
    "get": lambda s, key: s.value(key, "string"),
    "mget": lambda s, key, *more: [
        found[1] if (found := s.keys.get(each)) and found[0] == "string" else None
        for each in (key, *more)
    ],
    "strlen": lambda s, key: len(s.value(key, "string") or ""),
    "exists": lambda s, key, *more: sum(each in s.keys for each in (key, *more)),
    "type": lambda s, key: Status(s.keys.get(key, ["none"])[0]),
    "keys": lambda s, pattern: matching(s.keys, pattern),
    "dbsize": lambda s: len(s.keys),
    "randomkey": lambda s: random.choice([*s.keys] or [None]),
    "llen": lambda s, key: len(s.value(key, "list")),
    "lrange": lambda s, key, start, stop: _span(s.value(key, "list"), start, stop),
    "lindex": lambda s, key, index: next(iter(_span(s.value(key, "list"), index, index)), None),
    "hget": lambda s, key, field: s.value(key, "hash").get(field),
    "hmget": lambda s, key, field, *more: [*map(s.value(key, "hash").get, (field, *more))],
    "hgetall": lambda s, key: [*itertools.chain(*s.value(key, "hash").items())],
    "hkeys": lambda s, key: [*s.value(key, "hash")],
    "hvals": lambda s, key: [*s.value(key, "hash").values()],
    "hlen": lambda s, key: len(s.value(key, "hash")),
    "hexists": lambda s, key, field: int(field in s.value(key, "hash")),
    "smembers": lambda s, key: [*s.value(key, "set")],
    "sismember": lambda s, key, member: int(member in s.value(key, "set")),
    "scard": lambda s, key: len(s.value(key, "set")),
    "zcard": lambda s, key: len(s.value(key, "zset")),
    "zscore": lambda s, key, m: None if (n := s.value(key, "zset").get(m)) is None else f"{n:.17g}",
    "zrange": lambda s, key, start, stop, scores="": _ranked(s, key, start, stop, scores, 1),
    "zrevrange": lambda s, key, start, stop, scores="": _ranked(s, key, start, stop, scores, -1),
}
_WRITING: dict[str, Callable[..., Reply]] = {
    "incr": lambda s, key: COMMANDS["incrby"].run(s, key, "1"),
    "decr": lambda s, key: COMMANDS["incrby"].run(s, key, "-1"),
    "decrby": lambda s, key, step: COMMANDS["incrby"].run(s, key, str(-integer(step))),
    "del": lambda s, key, *more: _remove(s.keys, (key, *more)),
    "unlink": lambda s, key, *more: _remove(s.keys, (key, *more)),
    "lpop": lambda s, key: _pop(s, key, 0),
    "rpop": lambda s, key: _pop(s, key, -1),
    "hset": lambda s, key, *words: _add(s.value(key, "hash"), _pairs("hset", words)),
    "hdel": lambda s, key, field, *more: _remove(s.value(key, "hash"), (field, *more)),
    "sadd": lambda s, key, m, *more: _add(s.value(key, "set"), ((each, 1) for each in (m, *more))),
    "srem": lambda s, key, member, *more: _remove(s.value(key, "set"), (member, *more)),
    "zrem": lambda s, key, member, *more: _remove(s.value(key, "zset"), (member, *more)),
}
COMMANDS |= {name: Command(run, writes=False) for name, run in _READING.items()}
COMMANDS |= {name: Command(run, writes=True) for name, run in _WRITING.items()}
