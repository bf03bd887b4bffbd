"""`shellgames eval`: run the paper's evaluation, and record, fetch and compare."""

import argparse
import asyncio
import contextlib
import os
import signal
import sys
from collections.abc import Container
from pathlib import Path
from typing import TYPE_CHECKING

from cluster import ray_runtime
from cluster.commands import Commands, above_zero, seconds
from cluster.config import Config, load_config
from evaluation.cases import TASKS, load_cases, packaged_files
from evaluation.systems import SYSTEMS
from evaluation.traces import DEFAULT_TRACES, load_traces
from shellgames.backends.settings import NO_MODEL
from shellgames.errors import OperatorError

if TYPE_CHECKING:
    from evaluation.plan import Plan
    from evaluation.results import Results
    from evaluation.runner import Runner

MAX_TOKENS = 40_000_000
SLOW_LOCAL_TOKENS = 1_000_000
NAMESPACE = "shellgames-evaluation"
IN_A_RAY_JOB = "RAY_JOB_CONFIG_JSON_ENV_VAR"


def register(commands: Commands) -> None:
    parser = commands.add_parser("eval", help="score a model or an SSH honeypot, as the paper does")
    flag = parser.add_argument
    flag("--model", metavar="SPEC", help="none, local, openai:NAME or vllm:NAME")
    flag("--out", type=Path, metavar="DIR", help="for the results; a run in it is resumed")
    flag("--config", type=Path, metavar="FILE", help="as for `serve`")
    flag("--sandbox", metavar="DRIVER", help="none (default), gvisor, bubblewrap or docker")
    flag("--target", metavar="URL", help="score the server at ssh://USER:PASSWORD@HOST:PORT")
    flag("--disposable", action="store_true", help="confirm that the target is yours to damage")
    flag("--systems", nargs="+", choices=SYSTEMS, metavar="NAME", help=", ".join(SYSTEMS))
    flag("--tasks", nargs="+", choices=TASKS, metavar="NAME", help=", ".join(TASKS))
    flag("--cases", nargs="+", type=Path, metavar="FILE", help="in place of the packaged ones")
    flag("--traces", type=Path, default=DEFAULT_TRACES, metavar="FILE", help="sessions, or a log")
    flag("--sample", type=above_zero, metavar="N", help="take about N commands of each task")
    flag("--seed", type=int, default=0, metavar="N", help="for the sample")
    flag("--think", type=seconds, default=2.0, metavar="S", help="pause in traces (default: 2)")
    flag(
        "--max-tokens",
        type=above_zero,
        default=MAX_TOKENS,
        metavar="N",
        help="default: %(default)s",
    )
    flag("--estimate", action="store_true", help="show the size of the run, and stop")
    flag("--again", action="store_true", help="discard the answers that are in --out")
    flag("--ray-address", metavar="HOST:PORT", help="join this Ray cluster")
    parser.set_defaults(run=_evaluate)
    actions = parser.add_subparsers(metavar="[ACTION]")

    record = actions.add_parser("record", help="fill in expected outputs from a real shell")
    record.add_argument("files", nargs="*", type=Path, metavar="FILE", help="default: the packaged")
    record.add_argument("--out", type=Path, required=True, metavar="DIR", help="for a file a task")
    record.add_argument("--seed", type=int, default=0, metavar="N", help="for generated sequences")
    record.add_argument("--config", type=Path, metavar="FILE", help="for [sandbox]")
    record.set_defaults(run=_record)

    fetch = actions.add_parser("fetch", help="copy a Ray job's results from its cluster")
    fetch.add_argument("remote", metavar="REMOTE_DIR", help="the job's --out")
    fetch.add_argument("--address", required=True, metavar="URL", help="as for `ray job submit`")
    fetch.add_argument("--out", type=Path, required=True, metavar="DIR")
    fetch.set_defaults(run=_fetch)

    compare = actions.add_parser("compare", help="set two runs side by side")
    compare.add_argument("runs", nargs=2, type=Path, metavar="DIR")
    compare.set_defaults(run=_compare)


def _evaluate(arguments: argparse.Namespace) -> int:
    if not (arguments.model or arguments.config or arguments.target):
        raise OperatorError("say what to evaluate, with --model SPEC or --target URL")
    if not (arguments.out or arguments.estimate):
        raise OperatorError("say where the results go, with --out DIR")
    if arguments.target and not arguments.disposable:
        raise OperatorError(
            "the cases write and delete files on the target; "
            "confirm with --disposable that it is yours and may be damaged"
        )
    if arguments.target and not (arguments.model or arguments.config):
        arguments.model = NO_MODEL
    if IN_A_RAY_JOB in os.environ:
        arguments.ray_address = arguments.ray_address or os.environ["RAY_ADDRESS"]
        # Ray deletes a job's working directory.
        arguments.out = arguments.out and Path.home() / arguments.out
    config = load_config(arguments)
    ray_runtime.prepare_environment(embedded=config.ray.address is None)
    plan = _plan(arguments, config)
    if arguments.estimate:
        _announce(plan, {}, arguments.max_tokens)
        return 0
    return _run(plan, arguments, config)


def _plan(arguments: argparse.Namespace, config: Config) -> "Plan":
    from evaluation.plan import Plan
    from evaluation.terminals.ssh import Target

    if config.model.spec != NO_MODEL:
        systems = [name for name in SYSTEMS if name != "target" or arguments.target]
    else:
        systems = ["target" if arguments.target else "shellgames"]
    cases = load_cases(arguments.cases or packaged_files())
    only_cases = arguments.cases or systems == ["target"]
    sandbox = config.sandbox
    if sandbox.driver == "auto":  # the figures must not depend on what this machine happens to have
        sandbox = sandbox.model_copy(update={"driver": "none"})
    return Plan(
        config.model,
        config.generation,
        config.limits,
        sandbox,
        Target.parse(arguments.target) if arguments.target else None,
        [*dict.fromkeys(arguments.systems or systems)],
        arguments.tasks or ([*{case.task for case in cases}] if only_cases else TASKS),
        cases,
        load_traces(arguments.traces),
        arguments.sample,
        arguments.seed,
        arguments.think,
    )


def _announce(plan: "Plan", done: Container[str], max_tokens: int) -> None:
    jobs = [job for job in plan.jobs if job.key not in done]
    if resumed := len(plan.jobs) - len(jobs):
        print(f"Resuming: {resumed} of {len(plan.jobs)} cases are done.")
    size = f"{len(jobs)} cases to run, with {sum(len(job.case.steps) for job in jobs)} commands"
    tokens = sum(map(plan.estimate, jobs))
    cost = f" and roughly {round(tokens, -3):,} tokens, capped at {max_tokens:,}" if tokens else ""
    print(f"{size}{cost}.", flush=True)
    if tokens > SLOW_LOCAL_TOKENS and plan.model.spec.startswith("local"):
        print("On a CPU that takes hours or days; --sample N makes a short run.", flush=True)


def _run(plan: "Plan", arguments: argparse.Namespace, config: Config) -> int:
    from cluster import images, ray_node
    from evaluation.journal import open_journal
    from evaluation.runner import Runner
    from evaluation.scoring import score_run
    from shellgames.backends.factory import check_models
    from shellgames.model_route.factory import load_examples
    from shellgames.personas import DEFAULT_PERSONA, load_persona, recipe_of

    check_models(config.model, runs_here=config.ray.address is None)
    load_examples(config.generation)
    ray_runtime.check(config.ray)
    if not arguments.target:
        recipes = {DEFAULT_PERSONA: recipe_of(load_persona())}
        images.build_missing(recipes, config.personas.mirror)
    with open_journal(arguments.out, plan.conditions, again=arguments.again) as journal:
        _announce(plan, journal.answers, arguments.max_tokens)
        farm_namespace = config.ray.namespace if config.ray.address else None
        runner = Runner(plan, journal, arguments.max_tokens, farm_namespace)
        try:
            ray = ray_node.driving(config.ray.model_copy(update={"namespace": NAMESPACE}))
            with ray if runner.needs_ray else contextlib.nullcontext():
                asyncio.run(_until_told(runner))
        finally:
            results = score_run(plan, journal.answers, runner.predictor)
            if journal.answers or results.complete:
                _publish(results, arguments.out)
                if not results.complete:
                    print("This run is incomplete. The same command resumes it.", file=sys.stderr)
    return 0 if results.complete else 1


async def _until_told(runner: "Runner") -> None:
    running = asyncio.create_task(runner.run())
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        asyncio.get_running_loop().add_signal_handler(number, running.cancel)
    with contextlib.suppress(asyncio.CancelledError):
        await running


def _publish(results: "Results", out: Path) -> None:
    from evaluation.report import page, text
    from evaluation.results import FILE

    _write(out / FILE, results.model_dump_json(indent=1) + "\n")
    _write(out / page.FILE, page.render(results))
    print(f"\n{text.summary(results)}\nThe report is {out / page.FILE}", flush=True)


def _write(path: Path, content: str) -> None:
    draft = path.with_suffix(".partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        draft.write_text(content, encoding="utf-8")
        draft.replace(path)
    except OSError as error:
        raise OperatorError(f"cannot write {path}: {error.strerror}; check --out") from None


def _record(arguments: argparse.Namespace) -> int:
    from evaluation.drafts import protocol
    from evaluation.recording import record

    files, settings = arguments.files, load_config(arguments).sandbox
    drafts = load_cases(files, recorded=False) if files else protocol(arguments.seed)
    cases = asyncio.run(record(drafts, settings))
    for task in dict.fromkeys(case.task for case in cases):
        path = arguments.out / f"{task}.jsonl"
        _write(path, "".join(case.as_line() for case in cases if case.task == task))
        print(f"Recorded {path}")
    return 0


def _fetch(arguments: argparse.Namespace) -> int:
    ray_runtime.prepare_environment(embedded=False)
    from evaluation.fetching import fetch

    _publish(fetch(arguments.address, arguments.remote), arguments.out)
    return 0


def _compare(arguments: argparse.Namespace) -> int:
    from evaluation.report.comparison import comparison
    from evaluation.results import Results

    print(comparison(*map(Results.read, arguments.runs)), end="")
    return 0
