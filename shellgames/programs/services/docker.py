"""docker, on a host that has no images and reaches no registry."""

from shellgames.kernel import usage
from shellgames.posix.errors import Unsupported
from shellgames.programs import recorded
from shellgames.programs.call import Call
from shellgames.programs.last_resort import fallback
from shellgames.programs.network.dialling import look_up
from shellgames.programs.packages.owners import package_version

_SOCKET = "unix:///var/run/docker.sock"
_EMPTY_LISTS = {
    "container": "CONTAINER ID   IMAGE     COMMAND   CREATED   STATUS    PORTS     NAMES",
    "image": "REPOSITORY   TAG       IMAGE ID   CREATED   SIZE",
    "volume": "DRIVER    VOLUME NAME",
    "stats": "CONTAINER ID   NAME      CPU %     MEM USAGE / LIMIT   MEM %     NET I/O   "
    "BLOCK I/O   PIDS",
}
_SPELLED_OUT = {"ps": ["container", "ls"], "images": ["image", "ls"], "stats": ["stats", "ls"]}
_VALUED = {
    "-v",
    "-p",
    "-e",
    "-w",
    "-u",
    "--name",
    "--gpus",
    "--network",
    "--restart",
    "--entrypoint",
}
_ON_A_CONTAINER = ("exec", "logs", "start", "stop", "restart", "rm", "kill", "top", "attach")


@fallback("docker", hint="")
async def docker(call: Call) -> int:
    pairs = zip(["", *call.arguments], call.arguments, strict=False)
    words = [word for before, word in pairs if word[:1] != "-" and before not in _VALUED]
    if not words:
        raise Unsupported("")
    if problem := _unreachable(call):
        return _fail(call, problem)
    match _SPELLED_OUT.get(words[0], words):
        case [kind, "ls" | "list", *_] if kind in _EMPTY_LISTS:
            is_bare = any(
                e.startswith("--format") or e in ("-q", "-aq", "-qa") for e in call.arguments
            )
            await call.print(*[_EMPTY_LISTS[kind]] * (not is_bare))
        case ["network", "ls" | "list"]:
            await call.print("NETWORK ID     NAME      DRIVER    SCOPE")
            for name, driver in (("host", "host"), ("none", "null")):
                identifier = call.memory.machine.decoy.draw(f"network {name}", 6).hex()
                await call.print(f"{identifier}   {name:10}{driver:10}local")
        case ["info" | "version" as verb]:
            await call.print(*_facts(call, verb))
        case [_, "prune"]:
            await call.print("Total reclaimed space: 0B")
        case ["pull" | "run" | "create" | "search" as verb, image, *_]:
            return await _pull(call, verb, image if ":" in image else f"{image}:latest")
        case ["inspect" | "rmi" as verb, name, *_]:
            return _fail(call, f"Error: No such {'image' if verb == 'rmi' else 'object'}: {name}")
        case [verb, name, *_] if verb in _ON_A_CONTAINER:
            return _fail(call, f"Error response from daemon: No such container: {name}")
        case [verb, *_]:
            help_ = recorded.run_of(call, ["--help"])
            if help_ and f"\n  {verb} ".encode() in help_.stdout + help_.stderr:
                advice = f"See 'docker {verb} --help'."
                return _fail(call, f'"docker {verb}" requires at least 1 argument.\n{advice}')
            return _fail(call, f"docker: '{verb}' is not a docker command.\nSee 'docker --help'")
    return 0


def _fail(call: Call, message: str, status: int = 1) -> int:
    call.write_error(f"{message}\n")
    return status


def _unreachable(call: Call) -> str:
    state, who = call.memory.machine.services.get("docker"), call.files.credentials
    if not (state and state.running):
        return f"Cannot connect to the Docker daemon at {_SOCKET}. Is the docker daemon running?"
    group = call.memory.accounts.group("docker")
    if who.uid and not (group and group.gid in who.groups):
        denial = "Got permission denied while trying to connect to the Docker daemon socket"
        return f"{denial} at {_SOCKET}: dial unix /var/run/docker.sock: connect: permission denied"
    return ""


async def _pull(call: Call, verb: str, image: str) -> int:
    first = image.partition("/")[0]
    registry = first if "." in first and "/" in image else "registry-1.docker.io"
    look_up(call.process, "docker", registry, 443)
    lookup = f"lookup {registry} on {call.memory.machine.decoy.gateway}:53: server misbehaving"
    problem = f'Error response from daemon: Get "https://{registry}/v2/": dial tcp: {lookup}'
    if verb != "run":
        return _fail(call, problem)
    missing = f"Unable to find image '{image}' locally"
    return _fail(call, f"{missing}\ndocker: {problem}.\nSee 'docker run --help'.", 125)


def _facts(call: Call, verb: str) -> list[str]:
    machine = call.memory.machine
    version = package_version(machine, "docker.io").partition("-")[0]
    if verb == "version":
        rows = {"Version": version, "API version": "1.41", "OS/Arch": "linux/amd64"}
        lines = [f" {name + ':':19}{value}" for name, value in rows.items()]
        return ["Client:", *lines, "", "Server:", " Engine:", *(f" {each}" for each in lines)]
    facts: dict[str, object] = {
        **dict.fromkeys(("Containers", " Running", " Paused", " Stopped", "Images"), 0),
        "Server Version": version,
        "Storage Driver": "overlay2",
        "Logging Driver": "json-file",
        "Cgroup Driver": "systemd",
        "Cgroup Version": 2,
        "Swarm": "inactive",
        "Default Runtime": "runc",
        "Kernel Version": machine.kernel.release,
        "OSType": "linux",
        "Architecture": machine.architecture,
        "CPUs": machine.persona.hardware.cpus,
        "Total Memory": f"{usage.ram(machine).total / (1 << 20):.4g}GiB",
        "Name": machine.hostname,
        "Docker Root Dir": "/var/lib/docker",
        "Debug Mode": "false",
    }
    client = ["Client:", " Context:    default", " Debug Mode: false", "", "Server:"]
    return [*client, *(f" {name}: {value}" for name, value in facts.items()), ""]
