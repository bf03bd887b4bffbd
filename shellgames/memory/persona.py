"""What a persona says: the description of a machine, as an operator writes it."""

import re
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from shellgames.settings import Settings


def _form(pattern: str, description: str) -> AfterValidator:
    """Require a pattern, and name it in words that an operator can act on."""

    def check(text: str) -> str:
        if not re.fullmatch(pattern, text, re.ASCII):
            raise ValueError(f"{text!r} is not {description}")
        return text

    return AfterValidator(check)


Name = Annotated[str, _form(r"[A-Za-z_][\w.@-]{0,63}", "a name of letters, digits and _.@-")]
AbsolutePath = Annotated[
    str, _form(r"/|(/(?!\.\.?(/|$))[^/\0]{1,255}){1,64}", "a plain absolute path, such as /srv/a")
]
HostnamePattern = Annotated[str, _form(r"[A-Za-z\d#][A-Za-z\d#-]{0,62}", "a name such as web##")]
Endpoint = Annotated[
    str,
    _form(
        r"(tcp|udp) (0\.0\.0\.0|127\.0\.0\.1|\[::1?\]):\d{1,5}",
        "a socket such as 'tcp 0.0.0.0:80', 'udp 127.0.0.1:53' or 'tcp [::]:22'",
    ),
]
_DATABASE_SERVER = _form("mariadb|postgresql|redis-server", "mariadb, postgresql or redis-server")
Mode = Annotated[str, _form(r"[0-7]{3,4}", "an octal mode, such as '640'")]
Owner = Annotated[str, _form(r"[\w.@-]+(:[\w.@-]+)?", "USER or USER:GROUP")]


Request = Annotated[
    str, _form(r"[A-Z]{3,7} /[!#-~]{0,255} \d{3} \d{1,9}", "a request such as 'GET /a 200 8214'")
]


class Host(Settings):
    names: tuple[HostnamePattern, ...] = Field(default=("srv##",), min_length=1)
    interface: Name = "eth0"


class Gpu(Settings):
    model: str
    chip: str = "AD102"
    memory_mb: int = Field(gt=0)
    watts: int = Field(default=300, gt=0)
    count: int = Field(default=1, ge=1, le=8)
    driver: str = "535.247.01"
    cuda: str = "12.2"


class Hardware(Settings):
    cpu: Literal["epyc-7543", "xeon-gold-6248", "ryzen-7950x", "cortex-a7", "cortex-a53"] = (
        "epyc-7543"
    )
    cpus: int = Field(default=4, ge=1, le=256)
    memory_mb: int = Field(default=8192, ge=256, le=4 << 20)
    swap_mb: int = Field(default=0, ge=0)
    disk_gb: int = Field(default=80, ge=1, le=100_000)
    virtual: bool = True
    vendor: str = "QEMU"
    product: str = "Standard PC (i440FX + PIIX, 1996)"
    gpu: Gpu | None = None


Line = Annotated[str, _form(r"[ -~]{0,200}", "one line of plain ASCII")]
Algorithms = tuple[Annotated[str, _form(r"[\w.@-]{1,64}", "an algorithm's name")], ...]
HostKeyAlgorithm = Literal[
    "ssh-ed25519", "ecdsa-sha2-nistp256", "rsa-sha2-512", "rsa-sha2-256", "ssh-rsa"
]


class System(Settings):
    """What the machine runs. With neither `image` nor `bare`, it is Debian on amd64."""

    image: Annotated[str, _form(r"([0-9a-f]{32})?", "a name that `image import` gave")] = ""
    bare: bool = False  # BusyBox and `packages`, unpacked with no package manager
    architecture: Literal["amd64", "i386", "arm64", "armhf"] = "amd64"
    kernel: Annotated[str, _form(r"(\d[\w.+~-]{0,63})?", "a release such as 4.14.98")] = ""
    kernel_build: Line = ""
    distribution: str = "Debian GNU/Linux 12 (bookworm)"  # as the model is told
    shell: Literal["bash", "ash", "dash"] = "bash"  # that a login gets

    @model_validator(mode="after")
    def _has_one_origin(self) -> Self:
        if self.image and self.bare:
            raise ValueError("give only one of image and bare")
        if self.is_debian and self.architecture != "amd64":
            raise ValueError("a whole Debian is amd64; set bare = true, or import an image")
        return self

    @property
    def is_debian(self) -> bool:
        return not (self.image or self.bare)


class Ssh(Settings):
    """What the server says before a login. Whatever is left empty follows from the image."""

    banner: Annotated[str, _form(r"((?!SSH-)[!-~][ -~]{0,199})?", "the part after SSH-2.0-")] = ""
    key_exchanges: Algorithms = ()
    host_keys: tuple[HostKeyAlgorithm, ...] = ()
    ciphers: Algorithms = ()
    macs: Algorithms = ()
    compressions: tuple[Literal["none", "zlib", "zlib@openssh.com"], ...] = ()


class Account(Settings):
    uid: int = Field(ge=0, lt=1 << 31)
    gid: int | None = Field(default=None, ge=0, lt=1 << 31)  # None: a group of its own, as `uid`
    comment: str = Field(default="", pattern=r"^[^:\n]*$")
    home: AbsolutePath | None = None
    shell: AbsolutePath = "/bin/bash"
    groups: tuple[Name, ...] = ()
    password: Name | None = None  # the name of the bait password that opens it
    package: str | None = None  # it exists only where this is installed

    @property
    def group_id(self) -> int:
        return self.uid if self.gid is None else self.gid

    @property
    def is_person(self) -> bool:
        return self.uid == 0 or 1000 <= self.uid < 60_000

    def home_of(self, name: str) -> str:
        return self.home or f"/home/{name}"


class Daemon(Settings):
    """One process of a service. The first is the parent of the others."""

    command: str = Field(min_length=1)
    user: Name = "root"
    count: int = Field(default=1, ge=1, le=64)
    memory_mb: float = Field(default=4, gt=0)
    cpu_percent: float = Field(default=0.002, ge=0, le=3200)
    threads: int = Field(default=1, ge=1, le=512)
    gpu_mb: int = Field(default=0, ge=0)
    executable: AbsolutePath | None = None  # where the command does not start with it
    terminal: str = "?"


class Service(Settings):
    description: str = ""
    package: str | None = None  # it exists only where this is installed
    processes: tuple[Daemon, ...] = ()
    listens: tuple[Endpoint, ...] = ()
    enabled: bool = True
    restarts: bool = False  # systemd starts it again when its process is killed


class File(Settings):
    """A file, link or directory. With none of the first four keys, it is a directory."""

    text: str | None = None
    source: str | None = None  # a file or directory beside the persona's file
    fields: bool = False  # fill in the fields of `source`, as those of `text` are
    size: int | None = Field(default=None, ge=0, le=64 << 20)  # content is made up when read
    link: str | None = None
    owner: Owner | None = None  # None: that of the directory above
    mode: Mode | None = None
    age_days: float | None = Field(default=None, ge=0, le=10_000)  # None: since installation
    bait: bool = False
    socket: bool = False  # the file of a Unix socket
    absent: bool = False  # take away what a package has put here
    package: str | None = None

    @model_validator(mode="after")
    def _has_one_content(self) -> Self:
        if sum(each is not None for each in (self.text, self.source, self.size, self.link)) > 1:
            raise ValueError("give only one of text, source, size and link")
        return self


_USUAL_REQUESTS = (
    *("GET / 200 8214",) * 6,
    *("GET /robots.txt 200 32", "GET /favicon.ico 404 153", "GET /wp-login.php 404 153"),
)


class Database(Settings):
    """What a database server starts with."""

    text: str = ""  # SQL, or Redis commands, with fields
    source: str | None = None  # the same, in a file beside the persona's
    sample: Literal["shop", "billing"] | None = None  # invented rows for the shipped tables


class OwnProgram(Settings):
    """A program of the company's own, in /usr/local/bin, which the model plays."""

    description: str = Field(min_length=1, max_length=4000)
    reads: tuple[AbsolutePath, ...] = Field(default=(), max_length=8)
    prompt: str = Field(default="", max_length=80)  # where it holds a dialogue


class Persona(Settings):
    version: Literal[1]
    name: Name
    description: str = ""
    notes: str = ""
    host: Host = Host()
    hardware: Hardware = Hardware()
    system: System = System()
    ssh: Ssh = Ssh()
    packages: tuple[str, ...] = ()
    requests: tuple[Request, ...] = Field(default=_USUAL_REQUESTS, min_length=1, max_length=256)
    groups: dict[Name, int] = Field(default_factory=dict)
    accounts: dict[Name, Account] = Field(default_factory=dict)
    services: dict[Name, Service] = Field(default_factory=dict)
    programs: dict[Name, OwnProgram] = Field(default_factory=dict)
    files: dict[AbsolutePath, File] = Field(default_factory=dict)
    databases: dict[Annotated[str, _DATABASE_SERVER], Database] = Field(default_factory=dict)
    backup_time: Annotated[str, _form(r"([01]\d|2[0-3]):[0-5]\d", "a time such as 02:40")] = "02:40"
    words: dict[Name, Annotated[tuple[str, ...], Field(min_length=1)]] = Field(default_factory=dict)
