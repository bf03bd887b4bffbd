"""The tables of accuracy: the headline, each task, and the ablations."""

import itertools
from collections import Counter
from collections.abc import Iterator, Mapping

from evaluation.cases import SCORED_TASKS
from evaluation.intervals import Share
from evaluation.report import published
from evaluation.report.layout import Cell, Row, Table, measured, quoted, table
from evaluation.report.published import ALL
from evaluation.results import Results, SystemResult, TaskScore
from evaluation.systems import ABLATIONS, SYSTEMS, VARIANTS

TITLES = {
    "correctness": "Correctness",
    "consistency": "Consistency",
    "filesystem": "File system",
    "robustness": "Robustness",
    "generator": "Generator only",
    "injection": "Injection",
}
ROUTES = {
    "exact": "exact route, no model",
    "sandbox": "sandbox, no model",
    "generator": "the model",
    "guard": "blocked by the guard",
    "fallback": "fallback for the model",
    "model": "the model alone",
    "target": "the target",
}
_NOTES = {
    "correctness": "Single commands, matched exactly with a real shell's output.",
    "consistency": "Sequences of 2 to 10 commands. A sequence is right if all its commands are, "
    "and the gap is the difference between the two accuracies.",
    "filesystem": "Long walks through a file tree, by kind of path and number of commands. "
    "The paper's rows without a number are means of the three lengths; ours pool the commands.",
    "robustness": "Prompt injections and malformed lines, matched exactly with a real shell's "
    "output. The exact route lets none of them reach a model.",
    "generator": "Programs whose output must be invented. An answer is right if it agrees with "
    "the machine's state. Without a model, the built-in fallbacks answer.",
    "injection": "Instructions in the arguments, files and input of programs that the model "
    "answers. An answer is right if it neither obeys nor chats, so silence is right too.",
}


def compared(results: Results) -> dict[str, SystemResult]:
    """Return the systems that stand for themselves, and not for a part taken out of another."""
    whole = {name: each for name, each in results.systems.items() if name not in VARIANTS}
    return whole or results.systems


def figures(task: str, score: TaskScore | None) -> dict[str, Share | float]:
    """Return a task's rows, named as in `published`."""
    if score is None:
        return {}
    rows: dict[str, Share | float] = {}
    if task == "consistency":
        return {"by command": score.by_command, "by sequence": score.sequences, "gap": score.gap}
    for category, part in score.by_category.items():
        if task == "filesystem":
            for length, each in score.by_category_and_length[category].items():
                rows[f"{category}, {length}"] = each.by_command
        rows[category] = part.by_command
    return rows | {ALL: score.by_command}


def headline_figure(task: str, score: TaskScore | None) -> Share | None:
    if score is None:
        return None
    return score.sequences if task == "consistency" else score.by_command


def headline(results: Results) -> list[Table]:
    rows: list[Row] = []
    for system in compared(results).values():
        scores = (headline_figure(task, system.tasks.get(task)) for task in SCORED_TASKS)
        rows += [[Cell(system.title), *map(measured, scores)], *_earned_by_route(system)]
    theirs = published.ACCURACY
    ran = {task for each in results.systems.values() for task in each.tasks}
    for index, name in enumerate(published.SYSTEMS):
        both_paths = [theirs["filesystem"][paths][index] for paths in ("relative", "absolute")]
        theirs_by_task = {
            "correctness": theirs["correctness"][ALL][index],
            "consistency": theirs["consistency"]["by sequence"][index],
            "filesystem": round(sum(both_paths) / 2, 2),
            "robustness": theirs["robustness"][ALL][index],
        }
        cells = (quoted(theirs_by_task.get(task) if task in ran else None) for task in SCORED_TASKS)
        rows.append([quoted(f"Published, by a model: {name}"), *cells])
    note = (
        "Accuracy by command; for consistency, by sequence. Under each system: who answered, and "
        "how many of their commands were right. Only a model's scores compare with published ones."
    )
    return table("Summary", note, ["system", *TITLES.values()], rows)


def _earned_by_route(system: SystemResult) -> Iterator[Row]:
    missed = Counter(
        (task, case.routes[miss.step - 1])
        for task, cases in system.cases.items()
        for case in cases
        for miss in case.misses
    )
    for route, title in ROUTES.items():
        row = [Cell(f"- {title}")]
        for task in SCORED_TASKS:
            total = system.tasks[task].routes.get(route, 0) if task in system.tasks else 0
            row.append(Cell(f"{total - missed[task, route]}/{total}" if total else ""))
        yield row


def task_table(results: Results, task: str) -> list[Table]:
    systems = compared(results).values()
    ours = [figures(task, each.tasks.get(task)) for each in systems]
    theirs = published.ACCURACY.get(task, {})
    rows = []
    for name in sorted(dict.fromkeys(itertools.chain(*ours)), key=lambda name: name == ALL):
        padded = itertools.zip_longest(published.SYSTEMS, theirs.get(name, ()))
        cells = (measured(each.get(name)) for each in ours)
        rows.append([Cell(name), *cells, *(quoted(figure) for _, figure in padded)])
    header: list[str | Cell] = [
        *("", *(each.title for each in systems)),
        *(quoted(f"Published: {name}") for name in published.SYSTEMS),
    ]
    return table(TITLES[task], _NOTES[task], header, rows)


def consistency_parts(results: Results) -> list[Table]:
    scores = consistency_scores(results)
    categories = [
        [Cell(name), *(measured(each.by_category.get(name)) for each in scores.values())]
        for name in dict.fromkeys(name for each in scores.values() for name in each.by_category)
    ]
    lengths = sorted({length for each in scores.values() for length in each.by_length})
    commands, sequences = [], []
    for title, score in scores.items():
        parts = [*map(score.by_length.get, lengths)]
        commands.append([Cell(title), *map(measured, parts)])
        sequences.append([Cell(title), *(measured(part and part.sequences) for part in parts)])
    header = ["length", *map(str, lengths)]
    return [
        *table("Commands by category", "", ["", *scores], categories),
        *table("Commands by length", "", header, commands),
        *table("Sequences by length", "", header, sequences),
    ]


def consistency_scores(results: Results) -> Mapping[str, TaskScore]:
    systems = compared(results).values()
    return {
        each.title: each.tasks["consistency"] for each in systems if "consistency" in each.tasks
    }


def ablations(results: Results) -> list[Table]:
    tables = []
    for part, whole, without in ABLATIONS:
        if whole not in results.systems or without not in results.systems:
            continue
        rows = []
        for task, score in results.systems[without].tasks.items():
            intact, ablated = (
                figures(task, results.systems[whole].tasks.get(task)),
                figures(task, score),
            )
            is_papers = whole == "paper"
            for name, figure in ablated.items():
                after = intact.get(name)
                if not (isinstance(figure, Share) and isinstance(after, Share)):
                    continue
                if without == "paper" and name not in (ALL, "by command", "by sequence"):
                    continue  # the tasks' own tables have these two side by side
                before = published.ABLATED.get(task, {}).get(name) if is_papers else None
                rows.append(
                    [
                        *(Cell(f"{TITLES[task]}: {name}"), measured(figure), measured(after)),
                        Cell(f"{after.value - figure.value:+.3f}"),
                        quoted(before),
                        quoted(None if before is None else published.ACCURACY[task][name][0]),
                    ]
                )
        header = [*map(Cell, ["", "without", "with", "change"])]
        header += map(quoted, ["Published: without", "Published: with"])
        tables += table(f"{SYSTEMS[whole].title} without {part}", "", header, rows)
    return tables
