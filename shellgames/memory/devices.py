"""The devices that follow from a persona's hardware, for lspci, /sys and the boot's log."""

from typing import NamedTuple

from shellgames.memory import processors
from shellgames.memory.machine import Machine
from shellgames.memory.persona import Hardware

DISK = "sda"
LOW_MEMORY_MB = 3072  # the rest lies above the devices' hole, from 4 GiB on
_INTEL, _AMD = "Intel Corporation", "Advanced Micro Devices, Inc. [AMD]"
_CLASSES = {
    0x00FF: "Unclassified device [00ff]",
    0x0100: "SCSI storage controller",
    0x0101: "IDE interface",
    0x0106: "SATA controller",
    0x0200: "Ethernet controller",
    0x0300: "VGA compatible controller",
    0x0600: "Host bridge",
    0x0601: "ISA bridge",
    0x0604: "PCI bridge",
    0x0680: "Bridge",
    0x0C05: "SMBus",
}


class PciDevice(NamedTuple):
    slot: str
    kind: int
    vendor: int
    device: int
    name: str
    driver: str = ""

    @property
    def description(self) -> str:
        return f"{self.slot} {_CLASSES[self.kind]}: {self.name}"

    @property
    def path(self) -> str:
        """Below /sys."""
        return f"devices/pci0000:00/0000:{self.slot}"


class Firmware(NamedTuple):
    vendor: str
    version: str
    date: str


_GUEST_DEVICES = (
    ("00:00.0", 0x0600, 0x8086, 0x1237, f"{_INTEL} 440FX - 82441FX PMC [Natoma] (rev 02)"),
    ("00:01.0", 0x0601, 0x8086, 0x7000, f"{_INTEL} 82371SB PIIX3 ISA [Natoma/Triton II]"),
    (
        "00:01.1",
        0x0101,
        0x8086,
        0x7010,
        f"{_INTEL} 82371SB PIIX3 IDE [Natoma/Triton II]",
        "ata_piix",
    ),
    ("00:01.3", 0x0680, 0x8086, 0x7113, f"{_INTEL} 82371AB/EB/MB PIIX4 ACPI (rev 03)"),
    ("00:02.0", 0x0300, 0x1234, 0x1111, "Device 1234:1111 (rev 02)"),
    ("00:03.0", 0x00FF, 0x1AF4, 0x1002, "Red Hat, Inc. Virtio memory balloon", "virtio-pci"),
    ("00:05.0", 0x0100, 0x1AF4, 0x1004, "Red Hat, Inc. Virtio SCSI", "virtio-pci"),
    ("00:12.0", 0x0200, 0x1AF4, 0x1000, "Red Hat, Inc. Virtio network device", "virtio-pci"),
)


def is_pc(machine: Machine) -> bool:
    """Say whether it has a PC's firmware, ACPI and PCI bus, which a small board lacks."""
    return machine.architecture in ("x86_64", "i686")


def pci_devices(machine: Machine) -> list[PciDevice]:
    if not is_pc(machine):
        return []
    hardware = machine.persona.hardware
    vendor, maker = (0x8086, _INTEL) if processors.processor(hardware).is_intel else (0x1022, _AMD)
    board = (
        ("00:00.0", 0x0600, vendor, 0x14D8, f"{maker} Device 14d8"),
        ("00:01.1", 0x0604, vendor, 0x14DB, f"{maker} Device 14db", "pcieport"),
        ("00:14.0", 0x0C05, vendor, 0x790B, f"{maker} Device 790b (rev 71)"),
        ("0b:00.0", 0x0200, 0x8086, 0x15F3, f"{_INTEL} Ethernet Controller I225-V (rev 03)", "igc"),
        ("0e:00.0", 0x0106, vendor, 0x43F6, f"{maker} Device 43f6 (rev 01)", "ahci"),
    )
    devices = [PciDevice(*row) for row in (_GUEST_DEVICES if hardware.virtual else board)]
    if gpu := hardware.gpu:
        card = f"NVIDIA Corporation {gpu.chip} [{gpu.model.removeprefix('NVIDIA ')}] (rev a1)"
        slots = (f"{number + 1:02x}:00.0" for number in range(gpu.count))
        devices += (PciDevice(slot, 0x0300, 0x10DE, 0x2684, card, "nvidia") for slot in slots)
    return sorted(devices)


def firmware(hardware: Hardware) -> Firmware:
    if hardware.vendor == "QEMU":
        return Firmware("SeaBIOS", "1.16.2-debian-1.16.2-1", "04/01/2014")
    return Firmware("American Megatrends Inc.", "1813", "10/13/2023")


def disk_model(hardware: Hardware) -> tuple[str, str, str]:
    """Return the vendor, model and revision."""
    return (
        ("QEMU", "QEMU HARDDISK", "2.5+")
        if hardware.virtual
        else ("ATA", "Samsung SSD 870", "2B6Q")
    )


def memory_map(hardware: Hardware) -> list[tuple[int, int, bool]]:
    """Return the first and last address of each range, and whether it is RAM."""
    low = min(hardware.memory_mb, LOW_MEMORY_MB) << 20
    high = (hardware.memory_mb << 20) - low
    return [
        *((0, 0x9FBFF, True), (0x9FC00, 0x9FFFF, False), (0xF0000, 0xFFFFF, False)),
        *((0x100000, low - 0x23001, True), (low - 0x23000, low - 1, False)),
        (0xFFFC0000, 0xFFFFFFFF, False),
        *[(1 << 32, (1 << 32) + high - 1, True)] * bool(high),
    ]


def total_ram_kb(machine: Machine) -> int:
    """Return what is left once the kernel has taken its share, which varies from boot to boot."""
    fitted_kb = machine.persona.hardware.memory_mb << 10
    taken_kb = min(62_000 + machine.decoy.number("ram", 0, 900) * 4, fitted_kb // 64 * 4)
    return fitted_kb * 978 // 1000 // 4 * 4 - taken_kb


def boot_line(machine: Machine) -> str:
    if not is_pc(machine):
        return f"console=ttyS0,115200 root=/dev/{DISK}1 rootwait"
    root = machine.decoy.uuid(f"{DISK}1")
    return f"BOOT_IMAGE=/boot/vmlinuz-{machine.kernel.release} root=UUID={root} ro quiet"


def kernel_banner(machine: Machine) -> str:
    """Return the line of /proc/version."""
    tools = "gcc-12 (Debian 12.2.0-14+deb12u1) 12.2.0, GNU ld (GNU Binutils for Debian) 2.40"
    kernel, builder = machine.kernel, "debian-kernel@lists.debian.org"
    if "Debian" not in kernel.version:
        tools, builder = "gcc (GCC) 10.3.0, GNU ld (GNU Binutils) 2.36.1", "builder@buildhost"
    elif "+deb13" in kernel.release:
        compiler = "x86_64-linux-gnu-gcc-14 (Debian 14.2.0-19) 14.2.0"
        tools = f"{compiler}, GNU ld (GNU Binutils for Debian) 2.44"
    return f"Linux version {kernel.release} ({builder}) ({tools}) {kernel.version}"
