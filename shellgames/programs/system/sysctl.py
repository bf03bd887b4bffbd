"""sysctl."""

from shellgames.kernel.sysctls import sysctl_names, sysctl_value
from shellgames.posix.errors import Failure, UsageError
from shellgames.posix.patterns import PatternError, Syntax, compile_pattern
from shellgames.posix.text import decode, encode
from shellgames.programs.call import Call
from shellgames.programs.registry import program
from shellgames.timeline.reading import names_in


@program(
    "sysctl",
    options="a|A|X|all n|values N|names b|binary e|ignore q|quiet w|write "
    "p|f|load system r|pattern=",
    lacks="h V",
    short_name=True,
)
async def sysctl(call: Call) -> int:
    if "p" in call.options or "system" in call.options:
        earlier = _system_files(call) if "system" in call.options else []
        for path in call.operands or [*earlier, "/etc/sysctl.conf"]:
            if "system" in call.options and "q" not in call.options:
                await call.print(f"* Applying {path} ...")
            await _load(call, path)
    elif "a" in call.options:
        await _show(call, _below(call, ""))
    elif not call.operands:
        raise UsageError("")
    else:
        for operand in call.operands:
            await call.checkpoint()
            await _handle(call, operand)
    return call.status


def _below(call: Call, prefix: str) -> dict[str, str]:
    machine = call.memory.machine
    names = (name for name in sysctl_names(machine) if f"{name}.".startswith(prefix))
    return {name: sysctl_value(machine, name) for name in names}


def _system_files(call: Call) -> list[str]:
    directories = ("/usr/lib/sysctl.d", "/etc/sysctl.d")
    paths = {n: f"{each}/{n}" for each in directories for n in names_in(call.files, each)[:64]}
    return [paths[name] for name in sorted(paths) if name.endswith(".conf")]


async def _load(call: Call, path: str) -> None:
    try:
        content = await call.read_file(path, invent=False)
    except OSError as error:
        raise Failure(f'cannot open "{path}": {error.strerror}') from None
    for line in decode(content).split("\n"):
        await call.checkpoint()
        if "=" in line and not line.lstrip().startswith(("#", ";", "-")) and "*" not in line:
            await _handle(call, line)


async def _handle(call: Call, operand: str) -> None:
    name, equals, value = (part.strip() for part in operand.partition("="))
    name = name.replace("/", ".")
    path = f"/proc/sys/{name.replace('.', '/')}"
    below = _below(call, f"{name}.")
    if not below:
        if "e" not in call.options:
            call.fail(f"cannot stat {path}: No such file or directory")
    elif equals:
        await _set(call, name, path, value)
    elif "w" in call.options:
        call.fail(f'"{name}" must be of the form name=value')
    else:
        await _show(call, below)


async def _set(call: Call, name: str, path: str, value: str) -> None:
    try:
        call.files.write(path, encode(f"{value}\n"))
    except PermissionError:
        call.fail(f'permission denied on key "{name}"')
    except OSError as error:
        call.fail(f'setting key "{name}": {error.strerror}')
    else:
        if "q" not in call.options:
            await _show(call, {name: value})


async def _show(call: Call, settings: dict[str, str]) -> None:
    forms = {"n": "{1}\n", "N": "{0}\n", "b": "{1}"}
    form = forms.get(call.options.last_of(*forms) or "", "{0} = {1}\n")
    try:
        pattern = compile_pattern(call.options.get("r", ""), Syntax.EXTENDED)
    except PatternError:
        return
    await call.write("".join(form.format(*e) for e in settings.items() if pattern.test(e[0])))
