"""Small plans and their results, with no Ray."""

import json

from evaluation.cases import SCORED_TASKS, Case, Step
from evaluation.plan import Plan
from evaluation.scoring import score_run
from evaluation.terminals import Answer
from shellgames.backends.settings import ModelSettings
from shellgames.generation.settings import GenerationSettings
from shellgames.kernel.limits import Limits
from shellgames.sandbox.settings import SandboxSettings


def case(name, *outputs, task="consistency", **fields):
    steps = [Step(input=f"line {index}", output=output) for index, output in enumerate(outputs)]
    return Case(id=name, task=task, steps=steps, **fields)


def answer(output="", route="exact", **fields):
    return Answer(output=output, route=route, **fields)


def plan(cases, **changes):
    defaults = {
        "model": ModelSettings(spec="openai:scripted"),
        "generation": GenerationSettings(),
        "limits": Limits(),
        "sandbox": SandboxSettings(driver="none"),
        "target": None,
        "systems": ["shellgames"],
        "tasks": SCORED_TASKS,
        "traces": [["ls", "pwd"]],
        "sample": None,
        "seed": 0,
        "think_s": 0,
    }
    return Plan(cases=cases, **defaults | changes)


def scored(cases, answers, **changes):
    """`answers(job)` gives a job's answers, or None for one that was not run."""
    planned = plan(cases, **changes)
    given = {job.key: each for job in planned.jobs if (each := answers(job))}
    return score_run(planned, given, None)


def write_lines(path, *rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path
