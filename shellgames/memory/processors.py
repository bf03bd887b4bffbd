"""The processor models that a persona may name."""

from typing import NamedTuple

from shellgames.memory.persona import Hardware

_COMMON_FLAGS = (
    "fpu vme de pse tsc msr pae mce cx8 apic sep mtrr pge mca cmov pat pse36 clflush mmx fxsr sse "
    "sse2 ht syscall nx pdpe1gb rdtscp lm constant_tsc rep_good nopl cpuid pni pclmulqdq ssse3 fma "
    "cx16 sse4_1 sse4_2 x2apic movbe popcnt aes xsave avx f16c rdrand hypervisor lahf_lm abm "
    "3dnowprefetch ssbd ibrs ibpb stibp fsgsbase bmi1 avx2 smep bmi2 erms invpcid rdseed adx smap "
    "clflushopt clwb xsaveopt xsavec xgetbv1 xsaves arat umip pku ospke"
)
_AMD = "mmxext fxsr_opt extd_apicid cmp_legacy svm sse4a misalignsse osvw vmmcall sha_ni vaes rdpid"
_AVX512 = "avx512f avx512dq avx512cd avx512bw avx512vl avx512_vnni"
WEAKNESSES = {
    **dict.fromkeys(("Gather data sampling", "Itlb multihit", "L1tf", "Mds"), "Not affected"),
    **dict.fromkeys(("Meltdown", "Mmio stale data", "Retbleed"), "Not affected"),
    "Spec store bypass": "Mitigation; Speculative Store Bypass disabled via prctl",
    "Spectre v1": "Mitigation; usercopy/swapgs barriers and __user pointer sanitization",
    "Spectre v2": "Mitigation; Retpolines; IBPB conditional; IBRS_FW; RSB filling",
    **dict.fromkeys(("Srbds", "Tsx async abort"), "Not affected"),
}


class Processor(NamedTuple):
    name: str
    vendor: str
    family: int
    model: int
    stepping: int
    microcode: str
    megahertz: float
    caches_kb: tuple[int, int, int, int]  # of one core: L1d, L1i, L2; and the shared L3
    address_bits: int
    own_flags: str

    @property
    def is_intel(self) -> bool:
        return self.vendor == "GenuineIntel"

    @property
    def is_arm(self) -> bool:
        return self.vendor == "ARM"

    @property
    def address_sizes(self) -> str:
        return f"{self.address_bits} bits physical, 48 bits virtual"

    @property
    def bogomips(self) -> str:
        return "48.00" if self.is_arm else f"{self.megahertz * 2:.2f}"  # ARM's is of a timer


_MODELS = {
    "epyc-7543": Processor(
        *("AMD EPYC 7543 32-Core Processor", "AuthenticAMD", 25, 1, 1, "0xa0011d5", 2794.748),
        *((32, 32, 512, 32768), 48, _AMD),
    ),
    "xeon-gold-6248": Processor(
        *("Intel(R) Xeon(R) Gold 6248 CPU @ 2.50GHz", "GenuineIntel", 6, 85, 7, "0x5003707"),
        *(2494.138, (32, 32, 1024, 28160), 46, f"ss vmx pcid {_AVX512} md_clear arch_capabilities"),
    ),
    "ryzen-7950x": Processor(
        *("AMD Ryzen 9 7950X 16-Core Processor", "AuthenticAMD", 25, 97, 2, "0xa601206", 4491.562),
        *((32, 32, 1024, 65536), 48, f"{_AMD} {_AVX512} avx512_bf16 gfni"),
    ),
    # An ARM core's family, model and stepping are its architecture, part and revision.
    "cortex-a7": Processor(
        *("Cortex-A7", "ARM", 7, 0xC07, 5, "", 996.0, (32, 32, 128, 0), 40),
        "half thumb fastmult vfp edsp neon vfpv3 tls vfpv4 idiva idivt vfpd32 lpae evtstrm",
    ),
    "cortex-a53": Processor(
        *("Cortex-A53", "ARM", 8, 0xD03, 4, "", 1200.0, (32, 32, 512, 0), 40),
        "fp asimd evtstrm aes pmull sha1 sha2 crc32 cpuid",
    ),
}


def processor(hardware: Hardware) -> Processor:
    return _MODELS[hardware.cpu]


def flags(hardware: Hardware) -> str:
    if processor(hardware).is_arm:
        return processor(hardware).own_flags
    every = f"{_COMMON_FLAGS} {processor(hardware).own_flags}"
    return every if hardware.virtual else every.replace(" hypervisor", "")


def threads_per_core(hardware: Hardware) -> int:
    return 1 if hardware.virtual or hardware.cpus % 2 or processor(hardware).is_arm else 2


def cpu_range(hardware: Hardware) -> str:
    return f"0-{hardware.cpus - 1}" if hardware.cpus > 1 else "0"
