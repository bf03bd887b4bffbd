"""Shell variables: scopes, attributes and arrays. Subshells share them until one writes."""

import functools
from collections.abc import Callable, Iterable, Mapping, Reversible
from dataclasses import dataclass, field
from typing import TypeAlias, TypeVar

from shellgames.posix.errors import Killed
from shellgames.posix.text import encode
from shellgames.shell.errors import VariableError
from shellgames.shell.ledger import Ledger
from shellgames.shell.limits import ENTRY_BYTES, STRING_CHARACTERS

Key: TypeAlias = int | str
REFERENCE_HOPS = 8
_HASH_BUCKETS = 1024
_HASHED_KEY_CHARACTERS = 256
_HASHED_BYTES = 256 << 10
_CACHED_BYTES = 8 << 10
_Key = TypeVar("_Key", bound=Key)


@dataclass(slots=True, eq=False)
class Variable:
    value: str | None = None
    flags: str = ""  # the letters of `declare`
    elements: dict[Key, str] | None = None  # None unless it is an array that was given a value
    end: int = 0  # one past the highest index
    size: int = 0
    owner: object = None  # the `Variables` generation that may change it in place
    payer: Ledger | None = None
    digits: str = ""  # while this very string is the value, `number` is what it means
    number: int = 0

    @classmethod
    def array(cls, values: Iterable[str], flags: str = "a") -> "Variable":
        elements: dict[Key, str] = dict(enumerate(values))
        return cls(None, flags, elements, len(elements))

    @property
    def is_array(self) -> bool:
        return "a" in self.flags or "A" in self.flags

    @property
    def is_set(self) -> bool:
        return self.value is not None or self.elements is not None

    def converted(self, convert: Callable[[str], str]) -> "Variable":
        elements = self.elements and {key: convert(each) for key, each in self.elements.items()}
        return Variable(self.value and convert(self.value), self.flags, elements, size=self.size)

    def scalar(self) -> str | None:
        if self.elements is None:
            return self.value
        return self.elements.get("0" if "A" in self.flags else 0)

    def element(self, key: Key) -> str | None:
        if self.elements is None:
            return self.value if key == 0 else None
        return self.elements.get(key)

    def subscripts(self) -> list[Key]:
        if self.elements is None:
            return [] if self.value is None else [0]
        if "A" not in self.flags:
            return sorted(self.elements)
        return in_hash_order(self.elements, self.size)

    def values(self) -> list[str]:
        if self.elements is None:
            return [] if self.value is None else [self.value]
        return [*map(self.elements.__getitem__, self.subscripts())]


def in_hash_order(
    keys: Reversible[_Key], size: int = 0, buckets: int = _HASH_BUCKETS
) -> list[_Key]:
    """Bash lists arrays and the environment in the order of its hash table, which uses FNV-1."""
    if size > _HASHED_BYTES:
        return [*keys]
    newest_first = reversed(keys)  # within a bucket
    return sorted(
        newest_first, key=lambda key: _bucket(str(key)[:_HASHED_KEY_CHARACTERS]) % buckets
    )


@functools.lru_cache(maxsize=16)
def _environment_order(names: tuple[str, ...]) -> list[str]:
    return in_hash_order(names)


@functools.lru_cache(maxsize=4096)
def _bucket(key: str) -> int:
    digest = 2166136261
    for byte in encode(key):
        digest = (digest * 16777619 ^ (byte - 256 if byte > 127 else byte)) % _HASH_BUCKETS
    return digest


@dataclass(slots=True, eq=False)
class Scope:
    """What a function's locals, or the assignments before a command, hide."""

    is_function: bool
    command: str  # its name
    hidden: dict[str, Variable | None] = field(default_factory=dict)
    options: frozenset[str] | None = None  # to go back to, after `local -`


class Variables:
    def __init__(self, ledger: Ledger, compute: Callable[[str], Variable | None]) -> None:
        self.table: dict[str, Variable] = {}  # what is visible now
        self.scopes: list[Scope] = []
        self.compute = compute  # gives RANDOM and its kind
        self._ledger = ledger
        self._generation = object()

    def fork(self, ledger: Ledger, compute: Callable[[str], Variable | None]) -> "Variables":
        twin = Variables(ledger, compute)
        twin.table = self.table.copy()
        twin.scopes = [
            Scope(s.is_function, s.command, s.hidden.copy(), s.options) for s in self.scopes
        ]
        self._generation = object()
        return twin

    def load(self, variables: Iterable[tuple[str, Variable]]) -> None:
        """Replace all variables with new ones, of which only values and flags are known."""
        self.table = dict(variables)
        for name, variable in self.table.items():
            variable.payer, elements = self._ledger, variable.elements or {}
            size = sum(_key_cost(key) + len(value) for key, value in elements.items())
            self._grow(variable, size + ENTRY_BYTES + len(name) + len(variable.value or ""))
            variable.end = max((key + 1 for key in elements if isinstance(key, int)), default=0)

    def resolve(self, name: str) -> str:
        """Follow name references. The result may have a subscript."""
        for _ in range(REFERENCE_HOPS):
            variable = self.table.get(name)
            if variable is None or "n" not in variable.flags or not variable.value:
                break
            name = variable.value
        return name

    def find(self, name: str) -> Variable | None:
        variable = self.table.get(name)
        if variable is not None and "n" in variable.flags:
            name = self.resolve(name)
            variable = self.table.get(name)
            if self.is_own_reference(name):
                return next(each.hidden[name] for each in self.scopes if name in each.hidden)
        return variable or self.compute(name)

    def is_own_reference(self, name: str) -> bool:
        """A local reference to its own name reaches the global variable of that name."""
        variable = self.table.get(name)
        circular = variable is not None and "n" in variable.flags and variable.value == name
        return circular and any(name in scope.hidden for scope in self.scopes)

    def get(self, name: str) -> str | None:
        variable = self.table.get(name)
        if variable is not None and variable.value is not None and "n" not in variable.flags:
            return variable.value
        variable = self.find(name)
        return variable.scalar() if variable else None

    def flags(self, name: str) -> str:
        variable = self.find(name) if name in self.table else None
        return variable.flags if variable else ""

    def edit(self, name: str) -> Variable:
        """Return the variable of exactly this name, made if need be, for changing."""
        variable = self.table.get(name)
        if variable is None:
            variable = self.table[name] = Variable(owner=self._generation, payer=self._ledger)
            self._grow(variable, ENTRY_BYTES + len(name))
        elif variable.owner is not self._generation:
            if variable.payer is not self._ledger:
                self._ledger.charge(variable.size)
            elements = None if variable.elements is None else variable.elements.copy()
            variable = self.table[name] = Variable(
                variable.value, variable.flags, elements, variable.end, variable.size
            )
            variable.owner, variable.payer = self._generation, self._ledger
        return variable

    def overwrite(self, name: str, value: str) -> Variable | None:
        """Store a value at once if it only replaces another, which is what loops do."""
        variable = self.table.get(name)
        if variable is None or variable.owner is not self._generation:
            return None
        if variable.flags not in "x" or variable.value is None:
            return None
        if growth := len(value) - len(variable.value):
            _require_short(value)
            self._grow(variable, growth)
        variable.value = value
        return variable

    def writable(self, name: str) -> Variable:
        variable = self.edit(name)
        if "r" in variable.flags:
            raise VariableError(f"{name}: readonly variable")
        return variable

    def set(self, name: str, value: str, flags: str = "") -> None:
        """Store a value as it is. `assignment.assign` honours references and attributes."""
        if name not in self.table and len(value) <= STRING_CHARACTERS:
            self._ledger.charge(size := ENTRY_BYTES + len(name) + len(value))
            self.table[name] = Variable(value, flags, None, 0, size, self._generation, self._ledger)
            return
        variable = self.writable(name)
        if flags and flags not in variable.flags:
            variable.flags += flags
        if variable.is_array:
            self.set_element(name, "0" if "A" in variable.flags else 0, value)
            return
        _require_short(value)
        self._grow(variable, len(value) - len(variable.value or ""))
        variable.value = value

    def as_array(self, name: str) -> tuple[Variable, dict[Key, str]]:
        variable = self.writable(name)
        if not variable.is_array:
            variable.flags += "a"
        if variable.elements is None:
            variable.elements = {}
            if variable.value is not None:
                variable.elements["0" if "A" in variable.flags else 0] = variable.value
                variable.value, variable.end = None, 1
        return variable, variable.elements

    def set_element(self, name: str, key: Key, value: str) -> None:
        _require_short(value)
        variable, elements = self.as_array(name)
        old = elements.get(key)
        self._grow(variable, len(value) + (_key_cost(key) if old is None else -len(old)))
        elements[key] = value
        if isinstance(key, int) and key >= variable.end:
            variable.end = key + 1

    def set_array(self, name: str, values: Iterable[str] = ()) -> None:
        variable, _ = self.as_array(name)
        elements: dict[Key, str] = dict(enumerate(values))
        size = sum(map(len, elements.values())) + ENTRY_BYTES * (len(elements) + 1) + len(name)
        self._grow(variable, size - variable.size)
        variable.elements, variable.end = elements, len(elements)

    def unset_element(self, name: str, key: Key) -> None:
        variable, elements = self.as_array(name)
        if key in elements:
            self._grow(variable, -len(elements.pop(key)) - _key_cost(key))
        if key == variable.end - 1:
            dense = variable.end - 2 in elements
            variable.end = variable.end - 1 if dense else int(max(elements, default=-1)) + 1

    def scope_of(self, name: str) -> Scope | None:
        """Return the scope that the visible variable ends with."""
        for scope in reversed(self.scopes):
            if name in scope.hidden:
                return scope
        return None

    def unset(self, name: str, *, any_local_stays: bool = False) -> None:
        """Remove a variable. A local of the running function stays local."""
        scope = self.scope_of(name)
        stays = scope and scope.is_function and (any_local_stays or scope is self.function_scope())
        self._replace(name, scope.hidden.pop(name) if scope and not stays else None)
        if stays:
            self.edit(name)

    def function_scope(self) -> Scope | None:
        for scope in reversed(self.scopes):
            if scope.is_function:
                return scope
        return None

    def push_scope(self, command: str, *, is_function: bool) -> Scope:
        self.scopes.append(Scope(is_function, command))
        return self.scopes[-1]

    def pop_scope(self) -> None:
        for name, variable in self.scopes.pop().hidden.items():
            self._replace(name, variable)

    def hide(self, name: str, scope: Scope) -> None:
        """Give `name` a new variable with no value, until `scope` ends."""
        if name in scope.hidden:
            return
        outer = self.table.get(name)
        if outer and "r" in outer.flags:
            is_local = any(each.is_function and name in each.hidden for each in self.scopes)
            if not (is_local and scope.is_function):
                raise VariableError(f"{name}: readonly variable")
        scope.hidden[name] = self.table.pop(name, None)
        self.edit(name).flags = "x" if outer and "x" in outer.flags else ""

    def imitate(self, name: str, model: Variable) -> None:
        """Give a new local the value and the attributes of another variable."""
        variable = self.edit(name)
        self._grow(variable, model.size - variable.size)
        variable.flags = model.flags.replace("n", "").replace("r", "")
        variable.value, variable.end = model.value, model.end
        variable.elements = None if model.elements is None else model.elements.copy()

    def keep(self, name: str, *, exported: bool = True) -> None:
        """Let an assignment before a command outlast it."""
        if (scope := self.scope_of(name)) is None or scope.is_function:
            return
        outer = scope.hidden.pop(name)
        if outer and outer.payer is self._ledger:
            self._ledger.charge(-outer.size)
        if not exported and name in self.table and not (outer and "x" in outer.flags):
            variable = self.edit(name)
            variable.flags = variable.flags.replace("x", "")

    def adopt(self, name: str, function: Scope, declarer: str) -> bool:
        """Make a local of what was assigned before the function's call, or before `local`."""
        scope = self.scope_of(name)
        if scope is None or scope.is_function:
            return False
        distance = self.scopes.index(scope) - self.scopes.index(function)
        came_with_call = distance == -1 and scope.command == function.command
        if came_with_call or (distance > 0 and scope.command == declarer):
            if name in function.hidden:
                self.keep(name)
            else:
                function.hidden[name] = scope.hidden.pop(name)
        return came_with_call or distance > 0

    def swap(self, scope: Scope, names: Iterable[str]) -> None:
        """Trade visible variables for those that `scope` hides. A second call undoes it."""
        for name in names:
            outer, scope.hidden[name] = scope.hidden[name], self.table.pop(name, None)
            if outer:
                self.table[name] = outer

    def swap_global(self, name: str) -> None:
        if scope := next((each for each in self.scopes if name in each.hidden), None):
            self.swap(scope, [name])

    def exported(self) -> dict[str, str]:
        """A local that has no value yet, or is not exported, lets what it hides through."""
        values: dict[str, str] = {}
        tables: list[Mapping[str, Variable | None]] = [scope.hidden for scope in self.scopes]
        for table in (*tables, self.table):
            for name, variable in table.items():
                if variable and "x" in variable.flags:
                    if variable.value is not None:
                        values[name] = variable.value
                    elif variable.elements is not None:
                        values.pop(name, None)
        names, size = tuple(values), sum(map(len, values))
        order = in_hash_order(names, size) if size > _CACHED_BYTES else _environment_order(names)
        return {name: values[name] for name in order}

    def _replace(self, name: str, variable: Variable | None) -> None:
        old = self.table.pop(name, None)
        if old and old.payer is self._ledger:
            self._ledger.charge(-old.size)
        if variable:
            self.table[name] = variable

    def _grow(self, variable: Variable, size: int) -> None:
        self._ledger.charge(size)
        variable.size += size


def _key_cost(key: Key) -> int:
    return ENTRY_BYTES + (len(key) if isinstance(key, str) else 0)


def _require_short(value: str) -> None:
    if len(value) > STRING_CHARACTERS:
        raise Killed
