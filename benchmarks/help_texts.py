"""How many programs print the same `--help` on a decoy as on a real Debian 12 host.

python -m benchmarks.help_texts PORT PASSWORD [OPTION]

The real host listens on 127.0.0.1:PORT and lets root in. Use one that you can throw away, since
a few programs take no notice of `--help` and just run.
"""

import asyncio
import sys

import asyncssh

from shellgames.memory.tree import Quota
from shellgames.personas import derive_decoy, load_persona, open_view
from shellgames.personas.withholding import Routes, build_for
from tests.support.shell import HOST, open_shell

DIRECTORIES = "/usr/bin /usr/sbin"
MARK = "\n=-=-= "


async def compare(port: int, password: str, option: str) -> None:
    def asking(name: str) -> str:
        return f"timeout -s KILL 5 '{name}' {option} </dev/null 2>&1"

    image = build_for(load_persona("web"), Routes(sandbox=False, model=False))
    identity = derive_decoy(b"benchmark", HOST, image.persona)
    decoy = await open_shell(memory=open_view(image, identity, {}, Quota()))
    async with asyncssh.connect(
        "127.0.0.1", port, username="root", password=password, known_hosts=None
    ) as host:

        async def on_host(command: str) -> str:
            return str((await host.run(command, errors="replace")).stdout)

        listing = f"ls {DIRECTORIES}"
        ours = (await decoy.execute(listing)).stdout.decode().split()
        theirs = {*(await on_host(listing)).split()} - {"/usr/bin:", "/usr/sbin:"}
        names = sorted(theirs & {*ours})
        runs = (f"printf '{MARK}'; {asking(name)}" for name in names)
        real = (await on_host(f"cd /tmp; {'; '.join(runs)}")).split(MARK)[1:]
    different = []
    for name, expected in zip(names, real, strict=True):
        result = await decoy.execute(f"cd /tmp; {asking(name)}")
        if result.stdout.decode(errors="replace") != expected:
            different.append(name)
    await decoy.close()
    print(f"{len(names) - len(different)} of {len(names)} print the same {option}")
    print(f"The decoy lacks {len(theirs) - len(names)} of the host's {len(theirs)} programs")
    print("Different:", *different)


if __name__ == "__main__":
    asyncio.run(compare(int(sys.argv[1]), sys.argv[2], " ".join(sys.argv[3:]) or "--help"))
