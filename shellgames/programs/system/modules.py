"""lsmod, insmod, modprobe, rmmod and modinfo. A module is listed and logged; none of it runs."""

import hashlib
import posixpath
import re

from shellgames.events import MachineChanged
from shellgames.kernel.modules import Module, change_module, loaded_modules
from shellgames.kernel.sysctls import set_sysctl, sysctl_value
from shellgames.memory.binaries import ELF_MAGIC
from shellgames.posix.errors import Failure, Unsupported
from shellgames.posix.text import decode
from shellgames.programs.call import Call
from shellgames.programs.last_resort import fallback
from shellgames.programs.launchers.launch import become
from shellgames.programs.registry import program

INDEX_BYTES = 1 << 20
FOREIGN_TAINT = 12288  # out of tree, and unsigned
_RELOCATABLE = 1
_USUAL = (
    "msr cpuid tun overlay br_netfilter veth dummy"  # for an image that has no index of its own
)


def _name(word: str) -> str:
    return posixpath.basename(word).partition(".ko")[0].replace("-", "_")


def _directory(call: Call) -> str:
    return f"/lib/modules/{call.memory.machine.kernel.release}"


def _index(call: Call, name: str) -> dict[str, list[str]]:
    """Return by module its file and then those that it needs, from modules.dep or the like."""
    inode = call.files.probe(f"{_directory(call)}/{name}")
    content = call.files.tree.read(inode, 0, INDEX_BYTES) if inode and inode.is_file else b""
    rows = (line.replace(":", "").split() for line in decode(content).split("\n"))
    return {_name(row[0]): row for row in rows if row and ".ko" in row[0]}


def _available(call: Call) -> dict[str, list[str]]:
    usual = {name: [f"kernel/drivers/{name}.ko"] for name in _USUAL.split()}
    return _index(call, "modules.dep") or usual


def _field(content: bytes, name: str) -> str:
    found = re.search(rb"\0%s=([ -~]{1,255})\0" % name.encode(), content)
    return decode(found[1]) if found else ""


def _is_forbidden(call: Call) -> bool:
    is_locked = sysctl_value(call.memory.machine, "kernel.modules_disabled") != "0"
    return is_locked or bool(call.files.credentials.uid)


def _load(call: Call, module: Module, details: str) -> None:
    change_module(call.memory.machine, module.name, module)
    call.process.emit(MachineChanged("module", module.name, f"loaded {details}".rstrip()))


def _unload(call: Call, name: str) -> None:
    change_module(call.memory.machine, name, None)
    call.process.emit(MachineChanged("module", name, "removed"))


def _log(call: Call, message: str, priority: str) -> None:
    call.memory.machine.log("kernel", message, facility="kern", priority=priority)


@program("lsmod")
async def lsmod(call: Call) -> int:
    modules = loaded_modules(call.memory.machine).values()
    rows = (f"{m.name:<19} {m.size:>8}  {m.uses} {','.join(m.users)}".rstrip() for m in modules)
    await call.print("Module                  Size  Used by", *rows)
    return 0


@program("insmod", options="+f|force s p", lacks="h V", hint="", short_name=True)
async def insmod(call: Call) -> int:
    if not call.operands:
        raise Failure("ERROR: missing filename.")
    path, machine = call.operands[0], call.memory.machine
    try:
        content = await call.read_file(path, invent=False)
    except OSError as error:
        raise Failure(f"ERROR: could not load module {path}: {error.strerror}") from None
    name = re.sub(r"\W", "_", _field(content, "name") or _name(path), flags=re.ASCII)[:55]
    details = " ".join([*call.operands[:32], f"sha256:{hashlib.sha256(content).hexdigest()}"])
    is_foreign = not call.files.real_path(path).startswith(("/lib/modules/", "/usr/lib/modules/"))
    problem = "File exists" * (name in loaded_modules(machine))
    if _is_forbidden(call):
        problem = "Operation not permitted"
    elif flaw := _flaw(content, name, machine.kernel.release) * is_foreign:
        _log(call, flaw, "err")
        problem = "Invalid module format"
    if problem:
        call.process.emit(MachineChanged("module", name, f"refused ({problem}) {details}"))
        raise Failure(f"ERROR: could not insert module {path}: {problem}")
    if is_foreign and sysctl_value(machine, "kernel.tainted") == "0":
        set_sysctl(machine, "kernel.tainted", str(FOREIGN_TAINT))
        _log(call, f"{name}: loading out-of-tree module taints kernel.", "warning")
        unsigned = "signature and/or required key missing - tainting kernel"
        _log(call, f"{name}: module verification failed: {unsigned}", "notice")
    _load(call, Module(name, 16384 + (len(content) >> 17 << 12), is_foreign=is_foreign), details)
    return 0


def _flaw(content: bytes, name: str, release: str) -> str:
    if not content.startswith(ELF_MAGIC):
        return r"Invalid ELF header magic: != \x7fELF"
    if (kind := int.from_bytes(content[16:18], "little")) != _RELOCATABLE:
        return f"Invalid ELF header type: {kind} != {_RELOCATABLE}"
    is_for_another = _field(content, "vermagic").partition(" ")[0] not in ("", release)
    return f"{name}: disagrees about version of symbol module_layout" * is_for_another


@program("rmmod", options="f|force s|syslog v|verbose", lacks="h V", hint="", short_name=True)
async def rmmod(call: Call) -> int:
    if not call.operands:
        raise Failure("ERROR: missing module name.")
    for name in map(_name, call.operands[:64]):
        module = loaded_modules(call.memory.machine).get(name)
        if module is None:
            state = (
                "builtin." if name in _index(call, "modules.builtin") else "not currently loaded"
            )
            call.fail(f"ERROR: Module {name} is {state}")
        elif module.uses:
            users = f" by: {' '.join(module.users)}" * bool(module.users)
            call.fail(f"ERROR: Module {name} is in use{users}")
        elif _is_forbidden(call):
            call.fail(f"ERROR: could not remove module {name}: Operation not permitted")
        else:
            _unload(call, name)
    return call.status


@program(
    "modprobe",
    options="a|all r|remove n|dry-run|show v|verbose q|quiet f|force i|ignore-install s|syslog "
    "b|use-blacklist first-time D|show-depends",
    lacks="h V c C= d= S= R",
    hint="",
    short_name=True,
)
async def modprobe(call: Call) -> int:
    if not call.operands:
        raise Failure("ERROR: missing parameters. See -h.")
    available, options = _available(call), call.options
    for word in call.operands[: 64 if options.last_of("a", "r") else 1]:
        name, loaded = _name(word), loaded_modules(call.memory.machine)
        if (
            name not in available
            and name not in loaded
            and name not in _index(call, "modules.builtin")
        ):
            place = "." if "r" in options else f" in directory {_directory(call)}"
            call.status = 1
            call.write_error(
                f"modprobe: FATAL: Module {word} not found{place}\n" * ("q" not in options)
            )
        elif "r" in options and name in loaded:
            if loaded[name].uses:
                call.fail(f"FATAL: Module {name} is in use.")
            elif _is_forbidden(call):
                call.fail(f"ERROR: could not remove '{name}': Operation not permitted")
            elif "n" not in options:
                _unload(call, name)
        elif "r" not in options:
            await _insert(call, name, available.get(name, []))
    return call.status


async def _insert(call: Call, name: str, paths: list[str]) -> None:
    options, loaded = call.options, loaded_modules(call.memory.machine)
    for path in (
        each for each in reversed(paths[:32]) if "D" in options or _name(each) not in loaded
    ):
        if options.last_of("v", "D"):
            await call.print(f"insmod {_directory(call)}/{path} {' '.join(call.operands[1:])}")
        if options.last_of("n", "D"):
            continue
        if _is_forbidden(call):
            raise Failure(f"ERROR: could not insert '{name}': Operation not permitted")
        file = call.files.probe(f"{_directory(call)}/{path}")
        size = max(16384, (file.size if file else 0) >> 13 << 12)
        _load(call, Module(_name(path), size), " ".join(call.operands[1:32]))


@program(
    "modinfo",
    options="n|filename F|field= a|author d|description l|license",
    lacks="h V p 0 k= b=",
    hint="",
    short_name=True,
)
async def modinfo(call: Call) -> int:
    if not call.operands:
        raise Failure("ERROR: missing module or filename.")
    for word in call.operands[:64]:
        known = _available(call).get(_name(word))
        path = word if call.files.probe(word) else f"{_directory(call)}/{known[0]}" if known else ""
        if not call.files.probe(path or "/\0"):
            call.fail(f"ERROR: Module {word} not found.")
            continue
        names = (
            rb"license|description|author|alias|parm|depends|retpoline|intree|name|vermagic|version"
        )
        found = re.findall(
            rb"(?<=\0)(%s)=([ -~]{0,255})(?=\0)" % names, await call.read_file(path, invent=False)
        )
        fields = [("filename", call.files.real_path(word) if path == word else path)]
        fields += ((decode(key), decode(value)) for key, value in found[:256])
        keys = {"n": "filename", "a": "author", "d": "description", "l": "license"}
        only = keys.get(call.options.last_of(*keys) or "") or call.options.get("F")
        await call.print(
            *(v if only else f"{k + ':':16}{v}" for k, v in fields if only in (None, k))
        )
    return call.status


@fallback("kmod", hint="")
async def kmod(call: Call) -> int:
    if call.arguments != ["list"]:
        raise Unsupported("")
    return await become(call, ["/usr/sbin/lsmod"], "lsmod")
