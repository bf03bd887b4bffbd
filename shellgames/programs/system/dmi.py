"""dmidecode: the firmware's tables, from the persona's hardware."""

from collections.abc import Iterator

from shellgames.memory import devices, processors
from shellgames.memory.machine import Machine
from shellgames.programs.call import Call
from shellgames.programs.registry import program
from shellgames.programs.system.tables import short_size

_UNSET = "Not Specified"
_GROUPS = {
    "bios": (0,),
    "system": (1, 32),
    "baseboard": (2,),
    "chassis": (3,),
    "processor": (4,),
    "memory": (16, 17),
    "cache": (7,),
    "connector": (8,),
    "slot": (9,),
}
# By keyword of `-s`: the type of table, and the field.
_STRINGS = {
    "bios-vendor": (0, "Vendor"),
    "bios-version": (0, "Version"),
    "bios-release-date": (0, "Release Date"),
    **{
        f"{group}-{field.lower().replace(' ', '-')}": (_GROUPS[group][0], field)
        for group in ("system", "baseboard", "chassis", "processor")
        for field in ("Manufacturer", "Product Name", "Version", "Serial Number", "UUID", "Family")
    },
    "chassis-asset-tag": (3, "Asset Tag"),
    "processor-frequency": (4, "Current Speed"),
}


def _tables(machine: Machine) -> Iterator[tuple[int, int, str, dict[str, object]]]:
    """Yield each table's type, length, title and fields."""
    hardware = machine.persona.hardware
    model, bios = processors.processor(hardware), devices.firmware(hardware)
    version = "pc-i440fx-7.2" if hardware.vendor == "QEMU" else _UNSET
    maker: dict[str, object] = {"Manufacturer": hardware.vendor}
    size = short_size(hardware.memory_mb << 10)
    size, speed = f"{size[:-1]} {size[-1]}B", f"{round(model.megahertz, -2):.0f} MHz"
    yield 0, 24, "BIOS Information", {
        "Vendor": bios.vendor, "Version": bios.version, "Release Date": bios.date,
        "Address": "0xE8000", "Runtime Size": "96 kB", "ROM Size": "64 kB",
    }  # fmt: skip
    yield 1, 27, "System Information", maker | {
        "Product Name": hardware.product, "Version": version, "Serial Number": _UNSET,
        "UUID": machine.decoy.uuid("product"), "Wake-up Type": "Power Switch",
        "SKU Number": _UNSET, "Family": _UNSET,
    }  # fmt: skip
    yield 3, 22, "Chassis Information", maker | {
        "Type": "Other" if hardware.virtual else "Desktop", "Lock": "Not Present",
        "Version": version, "Serial Number": _UNSET, "Asset Tag": _UNSET,
        **dict.fromkeys(("Boot-up State", "Power Supply State", "Thermal State"), "Safe"),
    }  # fmt: skip
    yield 4, 42, "Processor Information", {
        "Socket Designation": "CPU 0", "Type": "Central Processor", "Family": "Other",
        "Manufacturer": hardware.vendor if hardware.virtual else model.vendor,
        "Version": model.name, "Max Speed": speed, "Current Speed": speed,
        "Status": "Populated, Enabled",
        "Core Count": hardware.cpus // processors.threads_per_core(hardware),
        "Thread Count": hardware.cpus,
    }  # fmt: skip
    yield 16, 23, "Physical Memory Array", {
        "Location": "Other", "Use": "System Memory", "Error Correction Type": "Multi-bit ECC",
        "Maximum Capacity": size, "Number Of Devices": 1,
    }  # fmt: skip
    yield 17, 40, "Memory Device", {
        "Array Handle": "0x1000", "Size": size, "Form Factor": "DIMM", "Locator": "DIMM 0",
        "Type": "RAM", "Speed": "Unknown", **maker, "Serial Number": _UNSET,
    }  # fmt: skip
    yield 32, 11, "System Boot Information", {"Status": "No errors detected"}


@program("dmidecode", options="s|string= q|quiet t|type=", lacks="u d= H= h V", hint="")
async def dmidecode(call: Call) -> int:
    options, tables = call.options, [*_tables(call.memory.machine)]
    if call.files.credentials.uid:
        call.write_error("/sys/firmware/dmi/tables/smbios_entry_point: Permission denied\n")
        call.write_error("/dev/mem: Permission denied\n")
        return 1
    words = [word.lower() for each in options.all("t") for word in each.split(",")]
    wrong = [("type", e, [*_GROUPS]) for e in words if not (e in _GROUPS or e.isdecimal())]
    wrong += [("string", e, [*_STRINGS]) for e in options.all("s") if e not in _STRINGS]
    for kind, word, known in wrong[:1]:
        listed = "".join(f"  {each}\n" for each in known)
        call.write_error(f"Invalid {kind} keyword: {word}\nValid {kind} keywords are:\n{listed}")
        return 2
    if keyword := options.get("s"):
        number, field = _STRINGS[keyword]
        await call.print(*(str(t[3][field]) for t in tables if t[0] == number and field in t[3]))
        return 0
    wanted = {str(each) for word in words for each in _GROUPS.get(word) or [word]}
    is_loud = "q" not in options
    heading = "# dmidecode 3.4", "Getting SMBIOS data from sysfs.", "SMBIOS 2.8 present.", ""
    await call.print(*heading * is_loud)
    for number, length, title, fields in (t for t in tables if not words or str(t[0]) in wanted):
        handle = [f"Handle 0x{number:02X}00, DMI type {number}, {length} bytes"] * is_loud
        await call.print(*handle, title, *(f"\t{k}: {value}" for k, value in fields.items()), "")
    return 0
