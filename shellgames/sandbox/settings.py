"""The `[sandbox]` section of the configuration."""

from pathlib import Path
from typing import Literal

from pydantic import Field

from shellgames.settings import PathSetting, Settings

PROGRAMS = """
    nano editor pico vi vim vim.* view ex ed emacs less more pager
    python python[23]* perl perl5* ruby php php[0-9]* node lua* tclsh* sqlite3 jq openssl
    gcc gcc-* cc g++ g++-* c++ cpp as ld make objdump readelf strings git zip
"""


class SandboxSettings(Settings):
    driver: Literal["auto", "none", "bubblewrap", "docker"] = Field(
        "auto", description="`auto` takes the best that it finds on loopback, and none elsewhere."
    )
    programs: tuple[str, ...] = Field(
        tuple(PROGRAMS.split()), description="Names, or shell patterns, of programs to really run."
    )
    run_uploads: bool = Field(False, description="Also run the binaries that visitors bring.")
    # A program can read this path in its table of mounts, so it does not name the product.
    rootfs: PathSetting = Field(
        Path("/var/lib/sysroot"), description="Where `sandbox build` puts its files."
    )
    image: str = Field("shellgames-sandbox", description="The Docker image that it makes of them.")
    runtime: str | None = Field(None, description="Docker's runtime, such as gVisor's `runsc`.")
    ray_resource: str | None = Field(
        None, description="Put sandboxes only on the Ray nodes that have this custom resource."
    )
    host_uid: int = Field(
        61_000, gt=0, description="The unused uid and gid of sandboxes that root or Docker starts."
    )
    per_node: int = Field(16, ge=1, description="Sandboxes on one machine at a time.")
    memory_mb: int = Field(512, ge=32, description="Memory of one sandbox's programs together.")
    cpu_seconds: int = Field(30, ge=1, description="CPU time of the programs that run together.")
    wall_seconds: float = Field(3600, gt=0, description="The longest that one program may run.")
    processes: int = Field(64, ge=2, description="Processes and threads in one sandbox.")
