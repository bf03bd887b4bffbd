"""The `[sandbox]` section of the configuration."""

from typing import Literal

from pydantic import Field

from shellgames.settings import PathSetting, Settings


class SandboxSettings(Settings):
    driver: Literal["auto", "none", "gvisor", "bubblewrap", "docker"] = Field(
        "auto", description="`auto` takes the best that works, but none if strangers can log in."
    )
    programs: tuple[str, ...] = Field(
        ("*",),
        description="Names, or shell patterns, of the programs that may run there.",
    )
    run_uploads: bool = Field(False, description="Also run the binaries that visitors bring.")
    rootfs: PathSetting | None = Field(
        None,
        description="Where its own files go: `/var/lib/sysroot` for root, else the cache.",
    )
    image: str = Field("shellgames-sandbox", description="The Docker image that it makes of them.")
    runtime: str | None = Field(None, description="Docker's runtime, such as gVisor's `runsc`.")
    socket: PathSetting | None = Field(
        None, description="Get sandboxes from the `shellgames sandbox serve` that listens here."
    )
    ray_resource: str | None = Field(
        None, description="Put sandboxes only on the Ray nodes that have this custom resource."
    )
    host_uid: int = Field(
        61_000, gt=0, description="The unused uid and gid of sandboxes that root or Docker starts."
    )
    per_node: int = Field(
        16, ge=1, description="Sandboxes on one machine at a time. One source gets a quarter."
    )
    memory_mb: int = Field(512, ge=32, description="Memory of one sandbox's programs together.")
    cpu_seconds: int = Field(120, ge=1, description="CPU time of the programs that run together.")
    wall_seconds: float = Field(3600, gt=0, description="The longest that one program may run.")
    processes: int = Field(64, ge=2, description="Processes and threads in one sandbox.")
