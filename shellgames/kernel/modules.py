"""The kernel's modules: those that the hardware needs, and those that a visitor has loaded."""

import json
from typing import NamedTuple

from shellgames.memory import devices, processors
from shellgames.memory.machine import Machine

ADDED_MODULES = 64
_SETTING = "modules.loaded"
# Each is a name, a size in pages, and then the modules that use it or a count of other users.
_ON_PCS = """crct10dif_pclmul:4:1 crc32_pclmul:4 ghash_clmulni_intel:4 sha512_ssse3:12
sha512_generic:4:sha512_ssse3 sha256_ssse3:9 sha1_ssse3:8 button:6 aesni_intel:96
crypto_simd:4:aesni_intel cryptd:7:crypto_simd:ghash_clmulni_intel evdev:7:2 serio_raw:5
efi_pstore:4 crc32c_intel:6:2"""
_EVERYWHERE = """nft_compat:5:2 nf_tables:74:nft_compat nf_conntrack:46:1
nfnetlink:5:nft_compat:nf_tables binfmt_misc:7:1 fuse:43:1 loop:8 dm_mod:45 configfs:14:1
ip_tables:9 x_tables:15:nft_compat:ip_tables autofs4:13:2
sg:10 sd_mod:16:2 scsi_mod:67:sd_mod:sg scsi_common:4:scsi_mod:sg"""
_IN_GUESTS = """virtio_balloon:6 qemu_fw_cfg:5 virtio_net:18 virtio_scsi:7:2
net_failover:6:virtio_net failover:4:net_failover
ata_generic:4 ata_piix:11 libata:92:ata_piix:ata_generic virtio_pci:6
virtio_pci_legacy_dev:4:virtio_pci virtio_pci_modern_dev:5:virtio_pci
virtio:5:virtio_balloon:virtio_scsi:virtio_pci:virtio_net
virtio_ring:11:virtio_balloon:virtio_scsi:virtio_pci:virtio_net"""
_ON_BOARDS = "igc:39 ahci:12:2 libahci:12:ahci libata:98:libahci:ahci"
_FOR_GPUS = "nvidia_uvm:374 nvidia_modeset:321 nvidia:13866:nvidia_uvm:nvidia_modeset"


class Module(NamedTuple):
    name: str
    size: int
    users: tuple[str, ...] = ()
    other_uses: int = 0
    is_foreign: bool = False  # it taints the kernel

    @property
    def uses(self) -> int:
        return len(self.users) + self.other_uses


def loaded_modules(machine: Machine) -> dict[str, Module]:
    """Return them newest first."""
    changes = json.loads(machine.settings.get(_SETTING, "{}"))
    added = {name: Module(name, row[0], is_foreign=row[1]) for name, row in changes.items() if row}
    kept = {each.name: each for each in _at_boot(machine) if each.name not in changes}
    return {
        name: each._replace(users=tuple(user for user in each.users if user in kept))
        for name, each in (dict(reversed(added.items())) | kept).items()
    }


def change_module(machine: Machine, name: str, module: Module | None) -> None:
    changes = json.loads(machine.settings.get(_SETTING, "{}"))
    changes[name] = module and (module.size, module.is_foreign)
    machine.change_setting(_SETTING, json.dumps(dict([*changes.items()][-ADDED_MODULES:])))


def _at_boot(machine: Machine) -> list[Module]:
    if machine.persona.system.bare:  # its kernel has all that it needs built in
        return []
    hardware, groups = machine.persona.hardware, [_EVERYWHERE]
    if devices.is_pc(machine):
        maker = "intel" if processors.processor(hardware).is_intel else "amd"
        hypervisor = f"kvm_{maker}:31 kvm:280:kvm_{maker} irqbypass:4:kvm"
        buses = _IN_GUESTS if hardware.virtual else _ON_BOARDS
        groups = [_FOR_GPUS * bool(hardware.gpu), hypervisor, _ON_PCS, _EVERYWHERE, buses]
    modules = []
    for name, pages, *users in (word.split(":") for word in " ".join(groups).split()):
        others = sum(int(each) for each in users if each.isdigit())
        named = tuple(each for each in users if not each.isdigit())
        modules.append(Module(name, int(pages) << 12, named, others, name.startswith("nvidia")))
    return modules
