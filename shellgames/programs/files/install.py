"""install."""

from shellgames.posix.errors import Failure, UsageError
from shellgames.posix.quoting import curly, quoted
from shellgames.programs.call import Call
from shellgames.programs.files.common import directory_name
from shellgames.programs.files.copying import clash, copy_attributes, copy_file
from shellgames.programs.files.making import make_directory
from shellgames.programs.files.modes import Mode
from shellgames.programs.files.ownership import find_id
from shellgames.programs.files.targets import TARGET_OPTIONS, arrow, back_up, pairs
from shellgames.programs.formats import identity
from shellgames.programs.registry import program


@program(
    "install",
    options=f"{TARGET_OPTIONS} c C|compare d|directory D g|group= m|mode= o|owner= "
    "p|preserve-timestamps s|strip strip-program= Z|context=?",
    files_only=True,
)
async def install(call: Call) -> int:
    options = call.options
    if not call.operands:
        raise UsageError("missing file operand")
    if not (mode := Mode.parse(options.get("m", "755"))):
        raise Failure(f"invalid mode {curly(options.get('m', ''))}")
    owner = _id(call, "o", "user"), _id(call, "g", "group")
    call.files.umask = 0o022
    if "d" in options:
        for path in call.operands:
            await make_directory(call, path, parents=True)
            if call.files.is_directory(path):
                _set_up(call, path, owner, mode.apply(0, directory=True))
        return call.status
    if "D" in options and (len(call.operands) > 1 or "t" in options):
        parent = options.get("t") or directory_name(call.operands[-1])
        await make_directory(call, parent, parents=True)
    for source, target in () if call.status else pairs(call):
        with call.reporting("cannot stat {}", source):
            if await _copy(call, source, target):
                _set_up(call, target, owner, mode.apply(0))
    return call.status


def _id(call: Call, key: str, kind: str) -> int | None:
    name = call.options.get(key)
    number = None if name is None else find_id(call, kind, name)
    if name is not None and number is None:
        raise Failure(f"invalid {kind} {curly(name)}")
    return number


async def _copy(call: Call, source: str, target: str) -> bool:
    await call.checkpoint()
    inode, old, backup = call.files.stat(source), call.files.probe(target, follow=False), None
    if inode.is_directory:
        call.fail(f"omitting directory {quoted(source)}")
        return False
    if old:
        same = f"{quoted(source)} and {quoted(target)} are the same file"
        if (
            problem := same
            if identity(old) == identity(inode)
            else clash(source, inode, target, old)
        ):
            call.fail(problem)
            return False
        if "C" in call.options and call.files.tree.same_content(old, inode):
            return True
        try:
            if not (backup := back_up(call, target)):
                call.files.unlink(target)
        except OSError as error:
            call.fail(f"cannot remove {quoted(target)}: {error.strerror}")
            return False
    if "v" in call.options:
        await call.print(*[f"removed {quoted(target)}"] * bool(old and not backup))
        await call.print(arrow(source, target, backup))
    copied = await copy_file(call, source, target, 0o600)
    if copied and "p" in call.options:
        copy_attributes(call, inode, target, {"timestamps"})
    return copied


def _set_up(call: Call, path: str, owner: tuple[int | None, int | None], mode: int) -> None:
    with call.reporting("cannot change ownership of {}", path):
        call.files.chown(path, *owner)
        call.files.chmod(path, mode)
