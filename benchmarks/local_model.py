"""What a visitor waits for with a `local` model, and what a token costs there.

python -m benchmarks.local_model
python -m benchmarks.local_model local:HuggingFaceTB/SmolLM2-135M-Instruct --threads 1 --show

The session and the model run in this process. CPU time stays true on a busy machine.
"""

import argparse
import asyncio
import statistics
import time
import uuid

from shellgames.backends.contract import Message, Request, Ticket
from shellgames.backends.dispatcher import Dispatcher
from shellgames.backends.settings import ModelSettings
from shellgames.events import ModelCalled
from shellgames.generation.settings import GenerationSettings
from shellgames.model_route.factory import RouteFactory
from shellgames.model_route.probes import probes
from shellgames.router import Router
from shellgames.session.visit import Visit
from tests.support import shell as test_shell

COMMANDS = (
    "systemd-analyze",
    "udevadm info /dev/sda",
    "e2fsck -n /dev/sda1",
    "logrotate -d /etc/logrotate.conf",
)
PATIENCE_S = 3600


async def type_commands(models: Dispatcher, show: bool) -> None:
    routes = RouteFactory(models, GenerationSettings(speculation=False))
    route = routes(Visit("benchmark", test_shell.HOST, "198.51.100.7"))
    shell = await test_shell.open_shell(router=Router(route))
    print("| command | wait, s | CPU, s | prompt tokens | reply tokens |\n" + "|---" * 5 + "|")
    times = []
    for command in COMMANDS:
        earlier, wall, cpu = len(shell.logged(ModelCalled)), time.monotonic(), time.process_time()
        output = await shell.run(command)
        times.append((time.monotonic() - wall, time.process_time() - cpu))
        calls = shell.logged(ModelCalled)[earlier:]
        prompts = " + ".join(str(call.prompt_tokens) for call in calls)
        replies = " + ".join(str(call.completion_tokens) for call in calls)
        print(f"| `{command}` | {times[-1][0]:.1f} | {times[-1][1]:.1f} | {prompts} | {replies} |")
        print(output if show else "", end="", flush=True)
    wall, cpu = map(statistics.fmean, zip(*times, strict=True))
    print(f"| mean | {wall:.1f} | {cpu:.1f} | | |")
    await shell.close()


async def price_tokens(models: Dispatcher) -> None:
    """The second request finds the whole prompt in the cache, so it only writes."""
    text = f"{uuid.uuid4()} is a list of words that was found in a novel. Its first page reads:"
    prompt = (Message("user", f"{text}\n" * 4 + "Chapter 1. It was a"),)
    for name, limit in (("prompt", 1), ("reply", 40)):
        cpu = time.process_time()
        reply = await models.submit(Request("generator", prompt, None, limit), Ticket("", ""))
        tokens = reply.prompt_tokens if name == "prompt" else reply.completion_tokens
        print(
            f"A new {name} token takes {(time.process_time() - cpu) / tokens * 1000:.1f} ms of CPU"
        )


async def run(spec: str, threads: int, show: bool) -> None:
    traits = {"threads": threads, "deadline_seconds": PATIENCE_S}
    settings = ModelSettings.model_validate({"spec": spec, "local": traits})
    test_shell.PATIENCE_S = PATIENCE_S
    cpu = time.process_time()
    async with Dispatcher(settings, probes=probes) as models:
        print(
            f"{spec} loaded and warmed up in {time.process_time() - cpu:.1f} s of CPU\n", flush=True
        )
        await type_commands(models, show)
        await price_tokens(models)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("spec", nargs="?", default="local")
    parser.add_argument("--threads", type=int, default=0, help="default: one for each core")
    parser.add_argument("--show", action="store_true", help="print the answers too")
    arguments = parser.parse_args()
    asyncio.run(run(arguments.spec, arguments.threads, arguments.show))


if __name__ == "__main__":
    main()
