"""/proc/cpuinfo, whose layout differs between architectures."""

from shellgames.kernel.procfs.nodes import lines
from shellgames.memory import processors
from shellgames.memory.machine import Machine


def cpuinfo(machine: Machine) -> str:
    return (_arm if processors.processor(machine.persona.hardware).is_arm else _pc)(machine)


def _arm(machine: Machine) -> str:
    hardware = machine.persona.hardware
    model = processors.processor(hardware)
    is_32_bit = model.family == 7
    core = [
        *[f"model name\t: ARMv7 Processor rev {model.stepping} (v7l)"] * is_32_bit,
        f"BogoMIPS\t: {model.bogomips}",
        f"Features\t: {model.own_flags}{' ' * is_32_bit}",
        "CPU implementer\t: 0x41",
        f"CPU architecture: {model.family}",
        "CPU variant\t: 0x0",
        f"CPU part\t: {model.model:#05x}",
        f"CPU revision\t: {model.stepping}",
        "",
    ]
    serial = machine.decoy.draw("serial", 8).hex()
    board = [f"Hardware\t: {hardware.product}", "Revision\t: 0000", f"Serial\t\t: {serial}"]
    cores = (row for number in range(hardware.cpus) for row in (f"processor\t: {number}", *core))
    return lines([*cores, *board * is_32_bit])


def _pc(machine: Machine) -> str:
    hardware = machine.persona.hardware
    model = processors.processor(hardware)
    cores = hardware.cpus // processors.threads_per_core(hardware)
    own_bugs = "swapgs mmio_stale_data retbleed gds" if model.is_intel else "sysret_ss_attrs srso"

    def describe(number: int) -> str:
        fields = {
            "processor": number,
            "vendor_id": model.vendor,
            "cpu family": model.family,
            "model": model.model,
            "model name": model.name,
            "stepping": model.stepping,
            "microcode": model.microcode,
            "cpu MHz": f"{model.megahertz:.3f}",
            "cache size": f"{model.caches_kb[3 if model.is_intel else 2]} KB",
            "physical id": 0,
            "siblings": hardware.cpus,
            "core id": number % cores,
            "cpu cores": cores,
            "apicid": number,
            "initial apicid": number,
            "fpu": "yes",
            "fpu_exception": "yes",
            "cpuid level": 22 if model.is_intel else 16,
            "wp": "yes",
            "flags": processors.flags(hardware),
            "bugs": f"spectre_v1 spectre_v2 spec_store_bypass {own_bugs}",
            "bogomips": model.bogomips,
            **({} if model.is_intel else {"TLB size": "2560 4K pages"}),
            "clflush size": 64,
            "cache_alignment": 64,
            "address sizes": model.address_sizes,
        }
        rows = (name + "\t" * (1 + (len(name) < 8)) + f": {each}" for name, each in fields.items())
        return lines([*rows, "power management:", ""])

    return "".join(map(describe, range(hardware.cpus)))
