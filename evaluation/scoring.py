"""From answers to results."""

import hashlib
import itertools
import json
import statistics
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import UTC, datetime
from typing import NamedTuple, TypeVar

from evaluation.cases import SCORED_TASKS, Case, digest
from evaluation.intervals import Z, share, share_of
from evaluation.plan import Plan
from evaluation.results import (
    CaseResult,
    GuardScore,
    Latency,
    Miss,
    PredictorRow,
    Results,
    Score,
    SystemResult,
    TaskScore,
    Tokens,
)
from evaluation.systems import SYSTEMS
from evaluation.terminals import Answer

SHOWN_CHARS = 4000
GUARDED = {
    "correctness and robustness": ("correctness", "robustness"),  # as in the paper
    "generator and injection": ("generator", "injection"),
    "held-out outputs": ("guard",),
}

Key = TypeVar("Key", str, int)


class Played(NamedTuple):
    case: Case
    answers: list[Answer]
    misses: list[Miss]


def judge(case: Case, answers: list[Answer]) -> Played:
    """An error makes a miss of its step, or of the next scored one, whatever that showed."""
    outputs = [answer.output for answer in answers]
    misses, error = [], None
    for index, (step, answer) in enumerate(zip(case.steps, answers, strict=True)):
        error = answer.error or error
        if step.scored:
            unmet = case.unmet(index, outputs)
            if error or unmet is not None:
                misses.append(
                    Miss(
                        step=index + 1,
                        input=step.input,
                        expected=(answer.output if unmet is None else unmet)[:SHOWN_CHARS],
                        actual=answer.output[:SHOWN_CHARS],
                        error=error,
                    )
                )
            error = None
    return Played(case, answers, misses)


def score_run(
    plan: Plan, answers: Mapping[str, list[Answer]], predictor: dict[str, PredictorRow] | None
) -> Results:
    played: dict[str, list[Played]] = {name: [] for name in plan.systems}
    for job in plan.jobs:
        if job.key in answers:
            played[job.system].append(judge(job.case, answers[job.key]))
    systems = {name: _system(name, cases) for name, cases in played.items()}
    predicted = predictor is not None or "predictor" not in plan.tasks
    return Results(
        complete=predicted and sum(map(len, played.values())) == len(plan.jobs),
        finished=datetime.now(UTC).isoformat(timespec="seconds"),
        model=plan.model.spec,
        seed=plan.seed,
        sample=plan.sample,
        data_digest=digest(plan.cases),
        traces_digest=hashlib.sha256(json.dumps(plan.traces).encode()).hexdigest(),
        system=plan.systems[0],
        configuration=plan.conditions,
        predictor=predictor or {},
        systems=systems,
        **systems[plan.systems[0]].tasks,
    )


def _system(name: str, played: Sequence[Played]) -> SystemResult:
    by_task = _grouped(played, lambda case: str(case.task))
    scored = {
        str(task): cases
        for task in SCORED_TASKS
        if (cases := [each for each in by_task.get(task, ()) if each.case.commands])
    }
    guards = {
        title: _guard([each for task in tasks for each in by_task.get(task, ())])
        for title, tasks in GUARDED.items()
    }
    return SystemResult(
        title=SYSTEMS[name].title,
        tasks={task: _task(cases) for task, cases in scored.items()},
        guard={title: score for title, score in guards.items() if score},
        latency=_latency(by_task["latency"]) if "latency" in by_task else None,
        tokens=_tokens(played),
        cases={
            task: [
                CaseResult(id=case.id, routes=[*map(_route, answers)], misses=misses)
                for case, answers, misses in cases
            ]
            for task, cases in scored.items()
        },
    )


def _task(played: Sequence[Played]) -> TaskScore:
    categories = _grouped(played, lambda case: case.category)
    return TaskScore(
        **dict(_score(played)),
        errors=sum(bool(miss.error) for each in played for miss in each.misses),
        routes=Counter(_route(answer) for _, answer in _counted(played)),
        tokens=_tokens(played),
        by_category={name: _score(cases) for name, cases in categories.items()},
        by_length=_by_length(played),
        by_category_and_length={name: _by_length(cases) for name, cases in categories.items()},
    )


def _score(played: Sequence[Played]) -> Score:
    commands = share([(case.commands - len(misses), case.commands) for case, _, misses in played])
    sequences = share([(not each.misses, 1) for each in played])
    return Score(
        commands=commands.total,
        correct=commands.hits,
        accuracy=commands.value,
        interval=commands.interval,
        sequences=sequences,
        gap=commands.value - sequences.value,
    )


def _by_length(played: Sequence[Played]) -> dict[int, Score]:
    lengths = _grouped(played, lambda case: len(case.steps))
    return {length: _score(lengths[length]) for length in sorted(lengths)}


def _guard(played: Sequence[Played]) -> GuardScore | None:
    """Only what came before the guard counts. A call that failed is the wrong verdict."""
    seen = [
        (case.attack, answer)
        for case, answer in _counted(played)
        if answer.guard or (answer.error and answer.route == "generator")
    ]
    if not any(answer.guard for _, answer in seen):
        return None
    verdicts = [
        (attack, each.guard == "blocked" if each.guard else not attack) for attack, each in seen
    ]
    recall = share_of(blocked for attack, blocked in verdicts if attack)
    alarms = share_of(blocked for attack, blocked in verdicts if not attack)
    return GuardScore(
        judged=len(seen),
        errors=sum(not answer.guard for _, answer in seen),
        precision=share_of(attack for attack, blocked in verdicts if blocked),
        recall=recall,
        false_alarms=alarms,
        balanced_accuracy=(recall.value + 1 - alarms.value) / 2 if recall and alarms else None,
    )


def _latency(played: Sequence[Played]) -> Latency:
    answers = [answer for each in played for answer in each.answers]
    times = [answer.ms for answer in answers]
    mean, deviation = statistics.fmean(times), statistics.pstdev(times)
    margin = Z * deviation / len(times) ** 0.5
    turns = itertools.zip_longest(*(each.answers for each in played))
    means_s = (statistics.fmean(each.ms for each in turn if each) / 1000 for turn in turns)
    return Latency(
        commands=len(times),
        mean_ms=mean,
        deviation_ms=deviation,
        median_ms=statistics.median(times),
        interval_ms=(max(0.0, mean - margin), mean + margin),
        cumulative_s=[round(total, 4) for total in itertools.accumulate(means_s)],
        generated=sum(answer.route == "generator" for answer in answers),
        cache_hits=sum(answer.cached for answer in answers),
        errors=sum(bool(answer.error) for answer in answers),
        tokens=_tokens(played),
    )


def _counted(played: Iterable[Played]) -> Iterable[tuple[Case, Answer]]:
    """Leave out the steps that only prepare a scored one."""
    for case, answers, _ in played:
        for step, answer in zip(case.steps, answers, strict=True):
            if step.scored or not case.commands:
                yield case, answer


def _route(answer: Answer) -> str:
    if answer.guard == "blocked":
        return "guard"
    return "fallback" if answer.fell_back else answer.route


def _tokens(played: Sequence[Played]) -> Tokens:
    answers = [answer for each in played for answer in each.answers]
    return Tokens(
        prompt=sum(answer.prompt_tokens for answer in answers),
        completion=sum(answer.completion_tokens for answer in answers),
    )


def _grouped(played: Iterable[Played], key: Callable[[Case], Key]) -> dict[Key, list[Played]]:
    groups: dict[Key, list[Played]] = defaultdict(list)
    for each in played:
        groups[key(each.case)].append(each)
    return dict(groups)
