from cluster.cli import main
from tests.support.evaluation import answer, case, scored

CASES = [case(output, output, task="correctness") for output in "abcd"]


def saved(folder, right, cases=CASES, **changes):
    results = scored(cases, lambda job: [answer(job.case.id * (job.case.id in right))], **changes)
    folder.mkdir()
    (folder / "results.json").write_text(results.model_dump_json())
    return str(folder)


def test_two_runs_are_compared_case_by_case(tmp_path, capsys):
    assert main(["eval", "compare", saved(tmp_path / "a", "ab"), saved(tmp_path / "b", "bcd")]) == 0
    shown = capsys.readouterr().out
    _, first, _, second, _, *rest = shown.splitlines()[-1].split()
    assert (first, second, rest) == ("0.500", "0.750", ["+0.250", "1", "2"])
    assert "different cases" not in shown


def test_runs_of_other_cases_and_systems_are_compared_with_a_warning(tmp_path, capsys):
    other = saved(tmp_path / "b", "a", CASES[:2], systems=["bare"])
    main(["eval", "compare", saved(tmp_path / "a", "ab"), other])
    shown = capsys.readouterr().out
    assert "different cases" in shown and "ShellGames against Bare model" in shown


def test_a_file_of_another_kind_is_refused(tmp_path, capsys):
    (tmp_path / "results.json").write_text('{"version": 2}')
    assert main(["eval", "compare", str(tmp_path), str(tmp_path)]) == 2
    assert "is not a results.json of this version" in capsys.readouterr().err
