"""df."""

from shellgames.kernel import disks
from shellgames.kernel.disks import Space
from shellgames.memory.machine import Mount
from shellgames.posix.errors import Failure, UsageError
from shellgames.posix.quoting import curly
from shellgames.programs.call import Call
from shellgames.programs.formats import BlockSize, human_size
from shellgames.programs.registry import program
from shellgames.programs.system.tables import aligned

# Of each field: its header, its side, and the least width of its column.
_FIELDS = {
    "source": ("Filesystem", "<", 14),
    "fstype": ("Type", "<", 4),
    "itotal": ("Inodes", ">", 5),
    "iused": ("IUsed", ">", 5),
    "iavail": ("IFree", ">", 5),
    "ipcent": ("IUse%", ">", 4),
    "size": ("Size", ">", 5),
    "used": ("Used", ">", 5),
    "avail": ("Avail", ">", 5),
    "pcent": ("Use%", ">", 4),
    "file": ("File", "<", 0),
    "target": ("Mounted on", "<", 0),
}


@program(
    "df",
    options="a|all B|block-size= h|human-readable H|si i|inodes k m l|local P|portability "
    "T|print-type t|type= x|exclude-type= v total sync no-sync output=?",
)
async def df(call: Call) -> int:
    fields, unit = _fields(call), _unit(call)
    shown = await _mounts(call)
    if not shown:
        raise Failure("" if call.status else "no file systems processed")
    if "total" in call.options:
        total = Space(*map(sum, zip(*(space for _, _, space in shown), strict=True)))
        shown.append(("-", Mount("total", "-", "-", ""), total))
    headers = _headers(call, unit)
    cells = [headers, *(_cells(*row, unit) for row in shown)]
    sides = "".join(_FIELDS[field][1] for field in fields)
    least = [_FIELDS[field][2] for field in fields]
    await call.print(*aligned([[row[field] for field in fields] for row in cells], sides, least))
    return call.status


def _fields(call: Call) -> list[str]:
    if (chosen := call.options.get("output")) is None:
        sizes = "itotal iused iavail ipcent" if "i" in call.options else "size used avail pcent"
        return f"source {'fstype' * ('T' in call.options)} {sizes} target".split()
    fields = chosen.split(",") if chosen else [*_FIELDS]
    for index, field in enumerate(fields):
        if field not in _FIELDS or field in fields[:index]:
            fault = "used more than once" if field in _FIELDS else "unknown"
            raise UsageError(f"option --output: field {curly(field)} {fault}")
    return fields


def _unit(call: Call) -> BlockSize:
    units = {"h": BlockSize(human=1024), "H": BlockSize(human=1000), "m": BlockSize(1 << 20)}
    key = call.options.last_of("B", "k", *units) or "k"
    if key == "B":
        return BlockSize.parse(call.options.get("B", ""), "-B")
    return units.get(key, BlockSize(1024))


async def _mounts(call: Call) -> list[tuple[str, Mount, Space]]:
    machine, options = call.memory.machine, call.options
    places = [] if call.operands else [("-", mount) for mount in disks.mounts(machine)]
    for path in call.operands:
        await call.checkpoint()
        with call.reporting("{}", path):
            call.files.stat(path)
            real = call.files.real_path(path)
            places.append(
                (path, disks.mount_of(machine, "/" if real == disks.ROOT_DEVICE else real))
            )
    used = {mount for _, mount in places}
    spaces = {mount: disks.space(machine, call.memory.tree, mount) for mount in used}
    kinds, excluded = {*options.all("t")}, {*options.all("x")}
    return [
        (path, mount, spaces[mount])
        for path, mount in places
        if (spaces[mount].total_kb or call.operands or "a" in options)
        and mount.kind in (kinds or [mount.kind])
        and mount.kind not in excluded
    ]


def _headers(call: Call, unit: BlockSize) -> dict[str, str]:
    headers = {field: header for field, (header, _, _) in _FIELDS.items()}
    if not unit.human:
        name = human_size(unit.unit).replace(".0", "") + "B" * (unit.unit < 1024)
        headers["size"] = f"{unit.unit if 'P' in call.options else name}-blocks"
        headers["avail"] = "Avail" if "output" in call.options else "Available"
        headers["pcent"] = "Capacity" if "P" in call.options else "Use%"
    return headers


def _cells(path: str, mount: Mount, space: Space, unit: BlockSize) -> dict[str, str]:
    def percent(used: int, left: int) -> str:
        return f"{-(-used * 100 // (used + left))}%" if used + left else "-"

    free_inodes = space.inodes - space.used_inodes
    counts = map(BlockSize(human=unit.human).show, (space.inodes, space.used_inodes, free_inodes))
    sizes = (unit.show(kb << 10) for kb in space[:3])
    values = (
        *(mount.source, mount.kind, *counts, percent(space.used_inodes, free_inodes)),
        *(*sizes, percent(space.used_kb, space.available_kb), path, mount.target),
    )
    return dict(zip(_FIELDS, values, strict=True))
