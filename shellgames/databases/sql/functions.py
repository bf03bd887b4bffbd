"""The functions that a query may call. SQLite's own differ from both servers' in too many ways."""

import base64
import calendar
import hashlib
import math
import random
import re
import time
import uuid
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from decimal import ROUND_HALF_UP, Decimal
from typing import Any, NamedTuple

import regex

from shellgames.databases.sql.catalog import Value
from shellgames.databases.sql.engine import VALUE_BYTES, Exhausted
from shellgames.databases.sql.execution import Execution
from shellgames.databases.sql.results import Place, SqlError
from shellgames.databases.sql.scanning import number_of, storable, text_of
from shellgames.posix.text import encode

PATTERN_CHARACTERS = 256
_SECONDS = {"second": 1, "minute": 60, "hour": 3600, "day": 86_400, "week": 604_800}
_MONTHS = {"month": 1, "mon": 1, "quarter": 3, "year": 12}
_FIELDS = ("year", "month", "day", "hour", "minute", "second")
_MYSQL_FORMATS = {"i": "%M", "s": "%S", "M": "%B", "W": "%A", "e": "%-d", "c": "%-m", "h": "%I"}
_PG_FORMATS = {"YYYY": "%Y", "MM": "%m", "DD": "%d", "HH24": "%H", "MI": "%M", "SS": "%S"}


class Function(NamedTuple):
    """`takes` has a letter for each argument, and its last one repeats: see `_CONVERSIONS`.

    A null makes the result null, but as "v". A leading "x" passes the `Execution` first.
    """

    takes: str
    returns: str  # a type; "" for that of the first argument
    compute: Callable[..., Any]

    def bound(self, run: Execution) -> Callable[..., Value]:
        letters = self.takes.removeprefix("x") or "v"
        first = [run] if self.takes.startswith("x") else []

        def call(*values: Value) -> Value:
            pairs = [*zip(letters.ljust(len(values), letters[-1]), values, strict=False)]
            if any(value is None and letter != "v" for letter, value in pairs):
                return None
            try:
                result = self.compute(*first, *(_CONVERSIONS[c](value) for c, value in pairs))
            except (ValueError, ArithmeticError, LookupError, TypeError, regex.error):
                return None
            if isinstance(result, datetime):
                return result.strftime("%Y-%m-%d %H:%M:%S")
            if isinstance(result, str | bytes):
                return storable(result) if len(result) <= VALUE_BYTES else None
            is_huge = isinstance(result, int) and abs(result) >= 1 << 63
            return None if is_huge or not isinstance(result, int | float) else result

        return call


class Concatenation:
    """`group_concat` and `string_agg`. Each row gives its text, a separator, and a sort order."""

    def __init__(self) -> None:
        self._items: list[tuple[Any, str]] = []
        self._size, self._separator, self._flags = 0, "", ""

    def step(self, value: Value, separator: Value, flags: str, order: Value) -> None:
        if value is not None and self._size < VALUE_BYTES:
            self._separator, self._flags = text_of(separator), flags
            rank = (0, order, "") if isinstance(order, int | float) else (1, 0, text_of(order)[:64])
            self._items.append((rank, text_of(value)))
            self._size += len(self._items[-1][1]) + len(self._separator) + 1

    def finalize(self) -> Value:
        self._items.sort(key=lambda item: item[0], reverse="r" in self._flags)
        texts = [text for _, text in self._items]
        joined = self._separator.join(dict.fromkeys(texts) if "d" in self._flags else texts)
        return storable(encode(joined)[: VALUE_BYTES // 2]) if texts else None


def native_password(password: str) -> str:
    digest = hashlib.sha1(hashlib.sha1(encode(password)).digest()).hexdigest()
    return f"*{digest.upper()}" if password else ""


def size_text(size: float) -> str:
    for unit in ("bytes", "kB", "MB", "GB"):
        if size < 10 << 10:
            return f"{round(size)} {unit}"
        size /= 1024
    return f"{round(size)} TB"


def _moment(value: Value) -> datetime:
    return datetime.fromisoformat(text_of(value)[:40]).replace(tzinfo=None)


def _at(seconds: float) -> datetime:
    return datetime.fromtimestamp(seconds, UTC)


def _shifted(text: str, amount: float, unit: str) -> datetime | str:
    moment, unit = _moment(text), unit.lower().removesuffix("s")
    if unit in _MONTHS:
        year, month = divmod(moment.year * 12 + moment.month - 1 + int(amount) * _MONTHS[unit], 12)
        day = min(moment.day, calendar.monthrange(year, month + 1)[1])
        moment = moment.replace(year=year, month=month + 1, day=day)
    else:
        moment += timedelta(seconds=amount * _SECONDS[unit])
    is_date = len(text) == 10 and unit not in ("second", "minute", "hour")
    return str(moment.date()) if is_date else moment


def _extract(name: str, moment: datetime) -> int:
    others = {"epoch": calendar.timegm(moment.timetuple()), "dow": moment.isoweekday() % 7}
    return (dict(zip(_FIELDS, moment.timetuple(), strict=False)) | others)[name.lower()]


def _truncated(name: str, moment: datetime) -> datetime:
    if name == "week":
        name, moment = "day", moment - timedelta(moment.weekday())
    kept = _FIELDS.index(name.lower()) + 1
    year, month, day, hour, minute, second = (
        *moment.timetuple()[:kept],
        *(1, 1, 1, 0, 0, 0)[kept:],
    )
    return datetime(year, month, day, hour, minute, second)


def _date_format(moment: datetime, layout: str) -> str:
    def field(code: re.Match[str]) -> str:
        is_shared = code[1] in "YymdHISTabjp"
        return moment.strftime(code[0] if is_shared else _MYSQL_FORMATS.get(code[1], "%%"))

    return re.sub("%(.)", field, layout[:256])


def _to_char(moment: datetime, layout: str) -> str:
    return re.sub("|".join(_PG_FORMATS), lambda c: moment.strftime(_PG_FORMATS[c[0]]), layout[:256])


def _substring(text: str, start: int, count: int | None = None) -> str:
    rest = text[start - (start > 0) :] if start else ""
    return rest if count is None else rest[: max(0, count)]


def _substring_index(text: str, mark: str, count: int) -> str:
    parts = text.split(mark)
    return mark.join(parts[:count] if count >= 0 else parts[count:])


def _repeat(text: str, count: int) -> str | None:
    return text * count if len(text) * count <= VALUE_BYTES else None


def _replace(text: str, old: str, new: str) -> str | None:
    if not old:
        return text
    return text.replace(old, new) if text.count(old) * len(new) <= VALUE_BYTES else None


def _padding(text: str, width: int, pad: str = " ") -> str:
    missing = min(max(0, width - len(text)), VALUE_BYTES)
    return (pad * (missing // len(pad) + 1))[:missing]


def _rounded(number: float, digits: int = 0) -> float:
    step = Decimal(1).scaleb(-max(-30, min(digits, 30)))
    rounded = Decimal(repr(number)).quantize(step, ROUND_HALF_UP)
    return float(rounded) if digits > 0 else int(rounded)


def _concat(run: Execution, *values: Value) -> str | None:
    if run.is_mysql and None in values:
        return None
    return "".join(text_of(value) for value in values if value is not None)


def _divide(run: Execution, left: float, right: float) -> float:
    if not (right or run.is_mysql):
        raise SqlError("division_by_zero")
    is_whole = not run.is_mysql and isinstance(left, int) and isinstance(right, int)
    return int(left / right) if is_whole else left / right


def _matches(text: str, pattern: str, ignores_case: int) -> bool:
    # A counted repeat is unrolled when compiled, and that takes no timeout.
    counts = [int(count) for count in re.findall(r"\{(\d{1,9})", pattern)]
    if len(pattern) > PATTERN_CHARACTERS or math.prod(max(1, n) for n in counts) > 1000:
        raise SqlError("too_deep")
    try:
        return bool(regex.search(pattern, text, regex.I * ignores_case, timeout=0.05))
    except TimeoutError:
        raise Exhausted from None


def _like(text: str, pattern: str) -> bool:
    """PostgreSQL's LIKE minds case."""
    parts = re.findall(r"(?s)\\.|.", pattern[:PATTERN_CHARACTERS])
    written = "".join({"%": ".*", "_": "."}.get(part) or re.escape(part[-1]) for part in parts)
    return _matches(text, rf"(?s)^{written}\Z", 0)


def _sleep(run: Execution, seconds: float) -> int | str:
    run.sleep_s += max(0, seconds)
    return 0 if run.is_mysql else ""


def _load_file(run: Execution, path: str) -> bytes | None:
    try:
        return run.read(Place("file", path)) if run.account.may("FILE") else None
    except OSError:
        return None


def read_for_superuser(run: Execution, place: Place, function: str) -> bytes:
    if "SUPERUSER" not in run.account.flags:
        raise SqlError("function_denied", function=function)
    try:
        return run.read(place)
    except OSError as error:
        raise SqlError("cannot_read", path=place.name, reason=error.strerror) from None


def _set_counter(run: Execution, sequence: str, value: int, *_: Value) -> int:
    for table in run.catalog.tables_in(run.client.database):
        names = (f"{table.name}_{column.name}_seq" for column in table.columns)
        if sequence.removeprefix("public.") in names:
            run.require("UPDATE", table.database, table.name)
            table.next_id, run.is_changed = value + 1, True
    return value


def stored_bytes(run: Execution, database: str | None, name: str | None = None) -> int:
    """Return about what a table, or a whole database, would take on disk."""
    tables = [each for each in run.catalog.tables_in(database) if name in (None, each.name)]
    pages = sum(run.engine.count(each) * len(each.columns) // 480 + 1 for each in tables)
    return (pages + 931 * (name is None)) * 8192


_CONVERSIONS: dict[str, Callable[[Value], object]] = {
    "s": text_of,
    "b": lambda value: encode(text_of(value)),
    "n": number_of,
    "i": lambda value: int(number_of(value)),
    "d": _moment,
    "v": lambda value: value,
}
_ZONED = "timestamp with time zone"
# A name that starts with a space stands for an operator, and no query can spell it.
_SHARED = {
    " divide": Function("xn", "double", _divide),
    " whole_divide": Function("n", "int", lambda left, right: int(left / right)),
    " shift": Function("sns", "", _shifted),
    " matches": Function("ssi", "boolean", _matches),
    " like": Function("s", "boolean", _like),
    " number": Function("n", "double", lambda number: number),
    " text": Function("s", "text", str),
    " timestamp": Function("d", _ZONED, lambda moment: moment),
    "concat": Function("xv", "text", _concat),
    "concat_ws": Function(
        "sv", "text", lambda s, *v: s.join(text_of(e) for e in v if e is not None)
    ),
    "upper": Function("s", "text", str.upper),
    "lower": Function("s", "text", str.lower),
    "char_length": Function("s", "int", len),
    "octet_length": Function("b", "int", len),
    "left": Function("si", "text", lambda text, count: text[: max(0, count)]),
    "right": Function("si", "text", lambda text, count: text[-count:] if count > 0 else ""),
    "substring": Function("si", "text", _substring),
    "substr": Function("si", "text", _substring),
    "trim": Function("s", "text", lambda text, marks=" ": text.strip(marks[:64])),
    "ltrim": Function("s", "text", lambda text, marks=" ": text.lstrip(marks[:64])),
    "rtrim": Function("s", "text", lambda text, marks=" ": text.rstrip(marks[:64])),
    "lpad": Function("sis", "text", lambda text, n, *pad: _padding(text, n, *pad) + text[:n]),
    "rpad": Function("sis", "text", lambda text, n, *pad: text[:n] + _padding(text, n, *pad)),
    "repeat": Function("si", "text", _repeat),
    "replace": Function("s", "text", _replace),
    "reverse": Function("s", "text", lambda text: text[::-1]),
    "position": Function("s", "int", lambda part, text: text.find(part) + 1),
    "ascii": Function("b", "int", lambda data: data[0] if data else 0),
    "chr": Function("i", "text", lambda *codes: bytes(code & 0xFF for code in codes)),
    "md5": Function("b", "text", lambda data: hashlib.md5(data).hexdigest()),
    "round": Function("ni", "double", _rounded),
    "floor": Function("n", "int", math.floor),
    "ceil": Function("n", "int", math.ceil),
    "ceiling": Function("n", "int", math.ceil),
    "mod": Function("n", "", math.fmod),
    "power": Function("n", "double", math.pow),
    "pow": Function("n", "double", math.pow),
    "sqrt": Function("n", "double", math.sqrt),
    "pi": Function("", "decimal(7,6)", lambda: math.pi),
    "greatest": Function("v", "", max),
    "least": Function("v", "", min),
    "now": Function("x", _ZONED, lambda run: _at(run.now)),
    "current_date": Function("x", "date", lambda run: str(_at(run.now).date())),
    "current_time": Function("x", "time", lambda run: f"{_at(run.now):%H:%M:%S}"),
    "date": Function("d", "date", lambda moment: str(moment.date())),
    "extract": Function("sd", "int", _extract),
    "version": Function("x", "text", lambda run: run.dialect.setting(run, "version")),
}
MARIADB_FUNCTIONS = _SHARED | {
    **{name: Function("d", "int", lambda d, name=name: _extract(name, d)) for name in _FIELDS},
    "ucase": _SHARED["upper"],
    "lcase": _SHARED["lower"],
    "mid": _SHARED["substring"],
    "length": _SHARED["octet_length"],
    "locate": _SHARED["position"],
    "char": _SHARED["chr"],
    "curdate": _SHARED["current_date"],
    "curtime": _SHARED["current_time"],
    **dict.fromkeys(("sysdate", "utc_timestamp"), _SHARED["now"]),
    **dict.fromkeys(
        ("user", "session_user", "system_user"),
        Function("x", "text", lambda run: f"{run.client.user}@{run.client.peer}"),
    ),
    **dict.fromkeys(("database", "schema"), Function("x", "text", lambda run: run.client.database)),
    **dict.fromkeys(("sha", "sha1"), Function("b", "text", lambda b: hashlib.sha1(b).hexdigest())),
    "current_user": Function("x", "text", lambda run: f"{run.client.user}@{run.client.host}"),
    "connection_id": Function("x", "int", lambda run: run.client.number),
    "last_insert_id": Function("x", "int", lambda run: run.client.last_id),
    "row_count": Function("x", "int", lambda run: run.client.affected),
    "load_file": Function("xs", "text", _load_file),
    "sleep": Function("xn", "int", _sleep),
    "benchmark": Function("v", "int", lambda *_: 0),
    "if": Function("v", "text", lambda test, yes, no: yes if test and number_of(test) else no),
    "isnull": Function("v", "int", lambda value: value is None),
    "instr": Function("s", "int", lambda text, part: text.find(part) + 1),
    "substring_index": Function("ssi", "text", _substring_index),
    "format": Function("ni", "text", lambda number, digits: f"{number:,.{min(digits, 30)}f}"),
    "hex": Function(
        "v",
        "text",
        lambda v: (
            v if v is None else f"{v:X}" if isinstance(v, int) else encode(text_of(v)).hex().upper()
        ),
    ),
    "unhex": Function("s", "text", bytes.fromhex),
    "to_base64": Function("b", "text", lambda data: base64.encodebytes(data).rstrip()),
    "from_base64": Function("b", "text", base64.b64decode),
    "sha2": Function("bi", "text", lambda b, bits: hashlib.new(f"sha{bits or 256}", b).hexdigest()),
    "password": Function("s", "text", native_password),
    "rand": Function("v", "double", lambda *_: random.random()),
    "uuid": Function("", "text", lambda: str(uuid.uuid1(random.getrandbits(48)))),
    "date_format": Function("ds", "text", _date_format),
    "datediff": Function("d", "int", lambda late, early: (late.date() - early.date()).days),
    "from_unixtime": Function("n", "datetime", _at),
    "unix_timestamp": Function("d", "int", lambda d=None: _extract("epoch", d or _at(time.time()))),
}
POSTGRESQL_FUNCTIONS = _SHARED | {
    **dict.fromkeys(
        ("user", "current_user", "session_user"), Function("x", "text", lambda run: run.client.user)
    ),
    **dict.fromkeys(
        ("pg_relation_size", "pg_table_size", "pg_total_relation_size"),
        Function("xs", "int", lambda run, name: stored_bytes(run, run.client.database, name)),
    ),
    **dict.fromkeys(
        ("pg_read_file", "pg_read_binary_file"),
        Function(
            "xsv", "text", lambda r, p, *_: read_for_superuser(r, Place("file", p), "pg_read_file")
        ),
    ),
    "length": _SHARED["char_length"],
    "date_part": _SHARED["extract"],
    "current_database": Function("x", "text", lambda run: run.client.database),
    "current_schema": Function("", "text", lambda: "public"),
    "current_setting": Function("xs", "text", lambda run, name: run.dialect.setting(run, name)),
    "set_config": Function("v", "text", lambda _name, value, _local: value),
    "setval": Function("xsiv", "int", _set_counter),
    "inet_server_port": Function("", "int", lambda: 5432),
    "pg_backend_pid": Function("x", "int", lambda run: run.client.number),
    "pg_postmaster_start_time": Function("x", _ZONED, lambda run: _at(run.facts.started)),
    "pg_is_in_recovery": Function("", "boolean", lambda: False),
    "pg_reload_conf": Function("", "boolean", lambda: True),
    "pg_database_size": Function("xs", "int", stored_bytes),
    "pg_size_pretty": Function("n", "text", size_text),
    "pg_sleep": Function("xn", "text", _sleep),
    "random": Function("", "double", random.random),
    "gen_random_uuid": Function("", "text", lambda: str(uuid.uuid4())),
    "strpos": Function("s", "int", lambda text, part: text.find(part) + 1),
    "split_part": Function(
        "ssi", "text", lambda text, mark, n: "".join(text.split(mark)[n - 1 : n])
    ),
    "encode": Function(
        "bs", "text", lambda b, how: b.hex() if how == "hex" else base64.b64encode(b)
    ),
    "decode": Function(
        "s", "text", lambda s, how: bytes.fromhex(s) if how == "hex" else base64.b64decode(s)
    ),
    "convert_from": Function("s", "text", lambda text, _encoding: text),
    "date_trunc": Function("sd", _ZONED, _truncated),
    "to_char": Function("ds", "text", _to_char),
    "to_timestamp": Function("n", _ZONED, _at),
}
