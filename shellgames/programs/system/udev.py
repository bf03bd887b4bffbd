"""udevadm, from /sys and the table of partitions."""

import posixpath
import shlex

from shellgames.events import MachineChanged
from shellgames.kernel import disks
from shellgames.memory import devices
from shellgames.posix.errors import Unsupported
from shellgames.programs.call import Call
from shellgames.programs.last_resort import fallback


@fallback(
    "udevadm",
    options="q|query= n|name= p|path= r|root R|reload|reload-rules t|timeout= c|action= "
    "s|subsystem-match= w|settle no-pager",
    hint="",
)
async def udevadm(call: Call) -> int:
    verb, *named = call.operands or [""]
    if verb == "info":
        return await _info(call, [*call.options.all("n"), *call.options.all("p"), *named])
    if verb in ("monitor", "test", "test-builtin", "lock", "wait"):
        raise Unsupported("")
    if verb not in ("control", "trigger", "settle"):
        call.write_error(f"Unknown command verb {verb}.\n" if verb else "Command verb required.\n")
        return 1
    if call.files.credentials.uid and verb != "settle":
        call.write_error("Failed to send reload request: Permission denied\n")
        return 1
    call.process.emit(MachineChanged("machine", "udevadm", shlex.join(call.arguments)))
    return 0


async def _info(call: Call, names: list[str]) -> int:
    if not names:
        call.write_error("A device name or path is required\n")
        return 1
    if not (found := _properties(call, names[0])):
        call.write_error(f'Unknown device "{names[0]}": No such device\n')
        return 1
    node, links = found.get("DEVNAME", "")[5:], found.get("DEVLINKS", "").replace("/dev/", "")
    single = {"path": found["DEVPATH"], "name": node, "symlink": links}
    rows = [f"{name}={value}" for name, value in found.items()]
    if (query := call.options.get("q", "all")) != "all":
        await call.print(*[single[query]] if query in single else rows)
        return 0
    number = f"{'bc'[found['SUBSYSTEM'] != 'block']} {found.get('MAJOR')}:{found.get('MINOR')}"
    heading = {"P": found["DEVPATH"], "M": posixpath.basename(found["DEVPATH"])}
    heading |= {"U": found["SUBSYSTEM"], "T": found.get("DEVTYPE", "")}
    heading |= {"D": number, "N": node, "L": "0"} if node else {"I": found["IFINDEX"]}
    await call.print(
        *(f"{key}: {value}" for key, value in heading.items() if value),
        *(f"S: {link}" for link in links.split()),
        *(f"E: {row}" for row in rows),
        "",
    )
    return 0


def _properties(call: Call, word: str) -> dict[str, str]:
    machine, files = call.memory.machine, call.files
    name = posixpath.basename(files.real_path(word) if files.probe(word) else word)
    started = {"USEC_INITIALIZED": str(machine.decoy.number(f"udev {name}", 1_600_000, 1_900_000))}
    if part := next((each for each in disks.partitions(machine) if each.name == name), None):
        vendor, model, revision = devices.disk_model(machine.persona.hardware)
        found = {
            "DEVPATH": files.real_path(f"/sys/class/block/{name}")[4:],
            "DEVNAME": f"/dev/{name}",
            "DEVTYPE": "partition" if part.minor else "disk",
            "MAJOR": str(disks.DISK_MAJOR),
            "MINOR": str(part.minor),
            "SUBSYSTEM": "block",
            **started,
            "ID_SCSI": "1",
            "ID_VENDOR": vendor,
            "ID_MODEL": model.replace(" ", "_"),
            "ID_REVISION": revision,
            "ID_TYPE": "disk",
            "ID_BUS": "scsi",
            "ID_PART_TABLE_UUID": machine.decoy.draw("disk", 4).hex(),
            "ID_PART_TABLE_TYPE": "dos",
        }
        if part.kind:
            found |= {"ID_FS_UUID": machine.decoy.uuid(name), "ID_FS_TYPE": part.kind}
            found["DEVLINKS"] = f"/dev/disk/by-uuid/{found['ID_FS_UUID']}"
        return found | {"TAGS": ":systemd:", "CURRENT_TAGS": ":systemd:"}
    if "/net/" in word and files.probe(f"/sys/class/net/{name}/ifindex"):
        index = files.read(f"/sys/class/net/{name}/ifindex").decode().strip()
        path = files.real_path(f"/sys/class/net/{name}")[4:]
        return {"DEVPATH": path, "INTERFACE": name, "IFINDEX": index, "SUBSYSTEM": "net", **started}
    if (node := files.probe(f"/dev/{name}")) and node.device:
        kind = "tty" if name.startswith("tty") else "mem" if node.device >> 8 == 1 else "misc"
        numbers = {"MAJOR": str(node.device >> 8), "MINOR": str(node.device & 255)}
        place = {"DEVPATH": f"/devices/virtual/{kind}/{name}", "DEVNAME": f"/dev/{name}"}
        return place | numbers | {"SUBSYSTEM": kind}
    return {}
