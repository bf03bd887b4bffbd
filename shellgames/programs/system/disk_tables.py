"""Tables of disks and mounts: lsblk, findmnt and blkid, in each of util-linux's forms."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence

from shellgames.kernel import disks
from shellgames.memory import devices
from shellgames.memory.machine import Mount
from shellgames.posix.errors import Unsupported
from shellgames.programs.call import Call
from shellgames.programs.registry import program
from shellgames.programs.system.tables import aligned, short_size

_FORMS = "l|list n|noheadings o|output= J|json P|pairs r|raw b|bytes"
_ON_THE_RIGHT = re.compile(r"RM|RO|ROTA|(FS)?(SIZE|USED|AVAIL|USE%)|DISC-.*|...-SEC|HOTPLUG")
_BRANCH = re.compile(r"^[│ ]*[├└]─")
# lsblk's columns, by the option that chooses them.
_SETS = {
    "f": "NAME,FSTYPE,FSVER,LABEL,UUID,FSAVAIL,FSUSE%,MOUNTPOINTS",
    "m": "NAME,SIZE,OWNER,GROUP,MODE",
    "D": "NAME,DISC-ALN,DISC-GRAN,DISC-MAX,DISC-ZERO",
    "S": "NAME,HCTL,TYPE,VENDOR,MODEL,REV,SERIAL,TRAN",
    "t": "NAME,ALIGNMENT,PHY-SEC,LOG-SEC,ROTA,SCHED,RQ-SIZE,RA",
    "": "NAME,MAJ:MIN,RM,SIZE,RO,TYPE,MOUNTPOINTS",
}


def _formatted(call: Call, rows: Sequence[Mapping[str, str]], usual: str, title: str) -> list[str]:
    options = call.options
    names = re.sub(r"^\+", f"{usual},", options.get("o", usual)).upper().split(",")[:32]
    if unknown := [name for name in names if rows and name not in rows[0]]:
        raise Unsupported(f"unknown column: {unknown[0]}")
    cells = [[row[name] for name in names] for row in rows]
    if "J" in options:
        return [json.dumps({title: _nested(names, cells)}, indent=3, ensure_ascii=False)]
    if options.last_of("l", "P", "r"):
        cells = [[_BRANCH.sub("", cell) for cell in row] for row in cells]
    if "P" in options:
        pairs = (zip(names, map(str.strip, row), strict=True) for row in cells)
        return [" ".join(f'{name}="{cell}"' for name, cell in row) for row in pairs]
    table = [names] * bool(rows and "n" not in options) + cells
    if "r" in options:
        return [" ".join(map(str.strip, row)) for row in table]
    return aligned(table, "".join("<>"[bool(_ON_THE_RIGHT.fullmatch(name))] for name in names))


def _nested(names: list[str], cells: list[list[str]]) -> list[dict[str, object]]:
    """A row on a branch is a child of the last one that is further left."""

    def value(name: str, cell: str) -> object:
        cell = _BRANCH.sub("", cell).strip()
        special: dict[str, object] = dict.fromkeys(("RM", "RO", "ROTA"), cell == "1")
        return (special | {"MOUNTPOINTS": [cell or None]}).get(name, cell or None)

    levels: list[list[dict[str, object]]] = [[]]
    for row in cells:
        depth = max((found.end() // 2 for cell in row if (found := _BRANCH.match(cell))), default=0)
        if depth >= len(levels) and levels[-1]:
            levels.append([])
            levels[-2][-1]["children"] = levels[-1]
        del levels[depth + 1 :]
        levels[-1].append({n.lower(): value(n, cell) for n, cell in zip(names, row, strict=True)})
    return levels[0]


def _size(call: Call, size_kb: int) -> str:
    return str(size_kb << 10) if "b" in call.options else short_size(size_kb) if size_kb else "0"


def _usage(call: Call, mount: Mount | None, prefix: str = "") -> dict[str, str]:
    names = [prefix + each for each in ("SIZE", "USED", "AVAIL", "USE%")]
    if mount is None:
        return dict.fromkeys(names, "")
    space = disks.space(call.memory.machine, call.memory.tree, mount)
    share = f"{space.used_kb / space.total_kb:.0%}" if space.total_kb else "-"
    return dict(zip(names, (*(_size(call, kb) for kb in space[:3]), share), strict=True))


def _identifiers(call: Call, part: disks.Partition) -> dict[str, str]:
    decoy = call.memory.machine.decoy
    table = decoy.draw("disk", 4).hex()
    if not part.kind:
        return {"PTUUID": table, "PTTYPE": "dos"}
    size = {"BLOCK_SIZE": "4096"} if part.kind == "ext4" else {}
    own = {"TYPE": part.kind, "PARTUUID": f"{table}-{part.minor:02}"}
    return {"UUID": decoy.uuid(part.name), **size, **own}


@program(
    "findmnt",
    options=f"{_FORMS} t|types= T|target= S|source= M|mountpoint= D|df s|fstab x|verify real",
    lacks="a h V",
    short_name=True,
)
async def findmnt(call: Call) -> int:
    options, machine = call.options, call.memory.machine
    if "x" in options:
        await call.print("Success, no errors or warnings detected")
        return 0
    kinds, named = options.get("t"), [*call.operands, *options.all("S"), *options.all("M")]
    mounts = [
        each
        for each in disks.mounts(machine)
        if (not kinds or each.kind in kinds.split(","))
        and (not named or named[0] in (each.source, each.target))
        and (each.source == disks.ROOT_DEVICE or not options.last_of("s", "real"))
        and ("D" not in options or disks.space(machine, call.memory.tree, each).total_kb)
    ]
    if path := options.get("T"):
        mounts = [disks.mount_of(machine, call.files.real_path(path))]
    if not (kinds or named or options.last_of("T", "D")):
        mounts = [disks.mount_of(machine, "/"), *_mount_tree(mounts, "/", "")]
    root = {"UUID": machine.decoy.uuid(f"{disks.DISK}1"), "LABEL": ""}
    rows = [
        dict(zip(("SOURCE", "TARGET", "FSTYPE", "OPTIONS"), each, strict=True))
        | (root if each.source == disks.ROOT_DEVICE else dict.fromkeys(root, ""))
        | _usage(call, each)
        for each in mounts
    ]
    usual = "SOURCE,FSTYPE,SIZE,USED,AVAIL,USE%,TARGET" * ("D" in options)
    await call.print(
        *_formatted(call, rows, usual or "TARGET,SOURCE,FSTYPE,OPTIONS", "filesystems")
    )
    return int(not rows)


def _mount_tree(mounts: list[Mount], above: str, stem: str) -> Iterator[Mount]:
    inside = [
        m for m in mounts if m.target != above and m.target.startswith(above.rstrip("/") + "/")
    ]
    direct = [m for m in inside if not any(m.target.startswith(f"{o.target}/") for o in inside)]
    for each in direct:
        is_last = each is direct[-1]
        yield each._replace(target=stem + ("└─" if is_last else "├─") + each.target)
        yield from _mount_tree(inside, each.target, stem + ("  " if is_last else "│ "))


@program(
    "lsblk",
    options=f"{_FORMS} a|all d|nodeps f|fs p|paths m|perms D|discard S|scsi t|topology e|exclude=",
    lacks="i h V",
    short_name=True,
)
async def lsblk(call: Call) -> int:
    machine, options = call.memory.machine, call.options
    parts = disks.partitions(machine)[: 1 if options.last_of("d", "S") else None]
    for path in call.operands[:1]:
        parts = [each for each in parts if f"/dev/{each.name}".startswith(path)]
        if not (parts and call.files.probe(path) and path[-1] != "/"):
            call.warn(f"{path}: not a block device")
            return 32
    rows = []
    for part in parts:
        branch = "" if part is parts[0] else "└─" if part is parts[-1] else "├─"
        drive = zip(
            ("VENDOR", "MODEL", "REV"), devices.disk_model(machine.persona.hardware), strict=True
        )
        of_disk = {**dict(drive), "HCTL": "2:0:0:0", "SERIAL": "drive-scsi0", "STATE": "running"}
        rows.append(
            dict.fromkeys(
                ("UUID", "PARTUUID", "PTUUID", "PTTYPE", "LABEL", "PARTLABEL", "TRAN"), ""
            )
            | _identifiers(call, part)
            | _usage(call, disks.mount_of(machine, "/") if part.target == "/" else None, "FS")
            | {name: value * (not part.kind) for name, value in of_disk.items()}
            | dict.fromkeys(
                ("RM", "RO", "ROTA", "HOTPLUG", "ALIGNMENT", "DISC-ALN", "DISC-ZERO"), "0"
            )
            | dict.fromkeys(("MOUNTPOINT", "MOUNTPOINTS"), part.target)
            | {"PHY-SEC": "512", "LOG-SEC": "512", "SCHED": "none", "RQ-SIZE": "256", "RA": "128"}
            | {"OWNER": "root", "GROUP": "disk", "MODE": "brw-rw----"}
            | {"DISC-GRAN": "4K", "DISC-MAX": "1G", "KNAME": part.name, "PATH": f"/dev/{part.name}"}
            | {
                "NAME": branch + "/dev/" * ("p" in options) + part.name,
                "PKNAME": disks.DISK * bool(part.kind),
                "MAJ:MIN": f"{disks.DISK_MAJOR:3}:{part.minor:<3}",
                "SIZE": _size(call, part.size_kb),
                "TYPE": "part" if part.kind else "disk",
                "FSTYPE": part.kind,
                "FSVER": {"ext4": "1.0", "swap": "1"}.get(part.kind, ""),
            }
        )
    await call.print(*_formatted(call, rows, _SETS[options.last_of(*_SETS) or ""], "blockdevices"))
    return 0


@program(
    "blkid", options="o|output= s|match-tag= t|match-token= U|uuid= L|label= p", lacks="c= h V"
)
async def blkid(call: Call) -> int:
    options, found = call.options, 0
    wanted = [*options.all("t"), *(f"UUID={each}" for each in options.all("U")), *options.all("L")]
    form = "device" if options.last_of("U", "L") else options.get("o", "full")
    for part in disks.partitions(call.memory.machine):
        path, tags = f"/dev/{part.name}", _identifiers(call, part)
        pairs = [f"{name}={value}" for name, value in tags.items()]
        if (path in call.operands if call.operands else part.kind) and {*wanted} <= {*pairs}:
            tags = {k: v for k, v in tags.items() if "s" not in options or k in options.all("s")}
            forms = {
                "device": [path],
                "value": [*tags.values()],
                "export": [f"DEVNAME={path}", *(f"{k}={v}" for k, v in tags.items())],
            }
            full = " ".join([f"{path}:", *(f'{k}="{v}"' for k, v in tags.items())])
            await call.print(*forms.get(form, [full]))
            found += 1
    return 0 if found else 2
