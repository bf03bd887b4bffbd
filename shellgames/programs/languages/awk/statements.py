"""awk's statements, as closures."""

import itertools
from collections.abc import Callable
from time import perf_counter as clock
from typing import Any, NoReturn

from shellgames.programs.languages.awk import gnu
from shellgames.programs.languages.awk.expressions import Expressions, Function
from shellgames.programs.languages.awk.formatting import formatted
from shellgames.programs.languages.awk.state import LONG_STRING
from shellgames.programs.languages.awk.values import (
    UNSET,
    Array,
    Input,
    Value,
    Variable,
    bucket_order,
    integer,
)
from shellgames.programs.languages.closures import (
    Code,
    Jump,
    Thunk,
    apply,
    apply_waiting,
    choose,
    combine,
    constant,
    loop,
    sequence,
)
from shellgames.programs.languages.tree import Node


class Leave(Exception):
    """`next`, `nextfile` or `exit`, any of which may happen deep in a function."""

    def __init__(self, keyword: str, status: Value | None = None) -> None:
        self.keyword = keyword
        self.status = None if status is None else integer(status) & 0xFF


def _leave(keyword: str, status: Value | None = None) -> NoReturn:
    raise Leave(keyword, status)


class Statements(Expressions):
    _plain_jumps: tuple[str, ...] = ()  # in a function, `next` has expressions to leave too

    def define(self, functions: dict[str, tuple[list[str], Node]]) -> None:
        for name, (parameters, _) in functions.items():
            self.functions[name] = Function(
                {each: Variable() for each in parameters}, constant(None)
            )
        for name, (_, body) in functions.items():
            self.locals = self.functions[name].parameters
            self.functions[name].body = self.statement(body)
        self.locals, self._plain_jumps = {}, ("next",)

    def statement(self, node: Node) -> Code:
        children = node.children
        match node.kind:
            case "block":
                return sequence([self.statement(each) for each in children])
            case "if":
                if children[0].kind == "number" and float(children[0].text):
                    return self.statement(children[1])
                test = self._range if children[0].kind == "range" else self.condition
                return choose(test(children[0]), *map(self.statement, children[1:]))
            case "loop":
                start, step, body = (self.statement(children[each]) for each in (0, 2, 3))
                condition, pace = self.condition(children[1]), self._state.pace
                return sequence(
                    [start, loop(pace, condition, body, step, body_first=bool(node.text))]
                )
            case "each":
                return self._each(node)
            case "jump" if node.text in ("break", "continue", *self._plain_jumps):
                return constant(Jump[node.text.upper()])
            case "jump" | "exit":
                return apply(_leave, constant(node.text or "exit"), *map(self.value, children))
            case "return":
                return apply(self._return, *map(self.value, children))
            case "delete":
                return self._delete(node)
            case "print":
                return self._print(node, self._streams.stdout.write)
            case "printf" if self.plain_template(children):
                return apply(self._streams.stdout.write, self.formatted("printf", children))
            case "printf":
                return apply(self._printf, *map(self.value, children))
            case "redirection":
                return self._redirection(node)
        return self.value(node)

    def _return(self, value: Value = UNSET) -> Jump:
        self._state.returned = value
        return Jump.RETURN

    def _range(self, node: Node) -> Code:
        first, last = map(self.condition, node.children)
        inside = False

        def until(ended: bool) -> bool:
            nonlocal inside
            inside = not ended
            return True

        started = choose(Code(lambda: inside), constant(True), first)
        return choose(started, apply(until, last), constant(False))

    def _print(self, node: Node, write: Callable[[str], Any]) -> Code:
        state = self._state
        glue, end, join = state.variables["OFS"], state.variables["ORS"], state.join

        def build(*parts: Thunk) -> Thunk:
            first, last = parts[0], parts[-1]

            def one() -> Any:
                line = first()
                return write(line + (ors if type(ors := end.value) is str else state.text(ors)))

            def several() -> Any:
                texts = [first(), last()] if len(parts) == 2 else [part() for part in parts]
                if type(ofs := glue.value) is str and type(ors := end.value) is str:
                    return write((ofs.join(texts) if len(texts) < 4 else join(ofs, texts)) + ors)
                return write(join(state.text(ofs), texts) + state.text(end.value))

            return one if len(parts) == 1 else several

        return combine(build, *(self.text(each, "OFMT") for each in node.children))

    def _printf(self, template: Value, *values: Value) -> None:
        state = self._state
        for piece in formatted(
            "printf", state.text(template), values, state.text, gnu=state.is_gnu
        ):
            self._streams.stdout.write(piece)
        if len(state.text(template)) > LONG_STRING:
            state.pace.pulse()

    def _redirection(self, node: Node) -> Code:
        output, name = node.children
        is_print = output.kind == "print"
        text = self._print(output, str) if is_print else self.formatted("printf", output.children)
        write = self._streams.write
        return apply_waiting(lambda text, name: write(name, node.text, text), text, self.text(name))

    def _delete(self, node: Node) -> Code:
        state, variable = self._state, self.variable(node.text)
        if not node.children:
            return Code(lambda: state.clear(variable.array))

        def delete(key: str) -> None:
            state.elements -= variable.array.pop(key, None) is not None

        return apply(delete, self.subscript(node, variable))

    def _each(self, node: Node) -> Code:
        variable, pace = self.variable(node.text), self._state.pace
        assign = self.place(node.children[0]).put
        work, waits = self.statement(node.children[1])

        async def run() -> Jump | None:
            keys = await self._keys(variable.array)
            self._state.grow(share := len(keys) // 8)  # recursion may hold many such lists
            try:
                for key in keys:
                    assign("value", str(key) if type(key) is Input else key)
                    result = await work() if waits else work()
                    if type(result) is Jump and result is not Jump.CONTINUE:
                        return None if result is Jump.BREAK else result
                    if clock() > pace.deadline:
                        await pace.pause()
            finally:
                self._state.elements -= share
            return None

        return Code(run, waits=True)

    async def _keys(self, array: Array) -> list[str]:
        """List the keys as mawk does: by bucket, and in a bucket the latest first."""
        keys, bucket, pace = list(array), bucket_order(array), self._state.pace
        if self._state.is_gnu:
            order = self._state.variables["PROCINFO"].array.get("sorted_in", "")
            usual = "" if array.keyed_by_text else "@ind_num_asc"
            if ordered := await gnu.ordered_keys(self._state, array, str(order) or usual):
                return ordered
        if not array.keyed_by_text and len(keys) < 1000:
            # Whole numbers live in a table of their own until a loop needs them as text.
            keys.sort(key=lambda key: (integer(key) % 64, -integer(key)))
        buckets: dict[int, list[str]] = {}
        for key in reversed(keys):
            buckets.setdefault(bucket(key), []).append(key)
            if pace.due():
                await pace.pause()
        return [*itertools.chain.from_iterable(map(buckets.__getitem__, sorted(buckets)))]
