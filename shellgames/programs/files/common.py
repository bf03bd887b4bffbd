"""What the file programs share: names, operands, questions and buffered output."""

from shellgames.programs.call import Call
from shellgames.programs.errors import UsageError
from shellgames.programs.quoting import curly


def join(directory: str, name: str) -> str:
    return directory + name if directory.endswith("/") else f"{directory}/{name}"


def base_name(path: str) -> str:
    return path.rstrip("/").rpartition("/")[2] or path[:1]


def directory_name(path: str) -> str:
    head = path.rstrip("/").rpartition("/")[0].rstrip("/")
    return head or ("/" if path.startswith("/") else ".")


def require_operands(call: Call, least: int = 1, most: int | None = None) -> list[str]:
    operands = call.operands
    if len(operands) < least:
        raise UsageError("missing operand" + (f" after {curly(operands[-1])}" if operands else ""))
    if most is not None and len(operands) > most:
        raise UsageError(f"extra operand {curly(operands[most])}")
    return operands


async def confirm(call: Call, question: str) -> bool:
    call.write_error(question)
    return (await call.stdin.readline())[:1] in (b"y", b"Y")
