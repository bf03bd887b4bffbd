"""`shellgames eval` as a user runs it, on embedded Ray."""

import json

import pytest

from cluster.cli import main
from evaluation.cases import PAPER_TASKS
from evaluation.journal import open_journal
from tests.support.evaluation import write_lines
from tests.support.farm import shellgames
from tests.support.scripted import API_KEY, ScriptedEndpoint


def test_without_a_model_it_writes_the_results_and_the_report(tmp_path):
    run = shellgames("eval", "--model", "none", "--sample", 8, "--out", tmp_path)
    assert run.returncode == 0, run.stderr
    results = json.loads((tmp_path / "results.json").read_bytes())
    for task in PAPER_TASKS:
        assert (results[task]["accuracy"], results[task]["commands"] >= 8) == (1, True)
    assert [len(row) for row in results["predictor"].values()] == [5] * 9
    page = (tmp_path / "report.html").read_text()
    assert all(f'id="{title}"' in page for title in ("Summary", "Guard", "Latency", "Predictor"))


@pytest.mark.slow
def test_a_run_that_reached_its_cap_goes_on_where_it_stopped(tmp_path):
    rows = ({"id": n, "steps": [{"input": f"echo {n}", "output": f"{n}\n"}]} for n in "123456")
    (config := tmp_path / "config.toml").write_text("[model.openai]\nconcurrency = 1\n")
    flags = ["eval", "--model", "openai:scripted", "--systems", "bare", "--config", config]
    flags += ["--cases", write_lines(tmp_path / "cases", *rows), "--out", tmp_path / "out"]
    with ScriptedEndpoint(lambda seen: {"output": seen.question[-1]}) as endpoint:
        capped = shellgames(*flags, "--max-tokens", 200, environment=endpoint.environment)
        before = json.loads((tmp_path / "out/results.json").read_bytes())
        with open_journal(tmp_path / "out", {}, again=False) as journal:
            assert 0 < journal.tokens <= 200 + 20  # a reply may pass the cap
        resumed = shellgames(*flags, environment=endpoint.environment)
    assert (capped.returncode, resumed.returncode) == (2, 0), resumed.stderr
    assert "the tokens are spent" in capped.stderr
    assert "max_restarts" not in resumed.stdout + resumed.stderr  # a warning of Ray's
    assert not before["complete"] and 0 < before["correctness"]["commands"] < 6
    after = json.loads((tmp_path / "out/results.json").read_bytes())
    assert after["complete"] and after["correctness"]["correct"] == 6
    assert len(endpoint.asked("generator")) == 6
    assert all(API_KEY not in path.read_text() for path in (tmp_path / "out").iterdir())


def test_an_estimate_asks_no_model(capsys):
    assert main(["eval", "--model", "openai:nobody", "--estimate"]) == 0
    assert "tokens, capped at" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("flags", "advice"),
    [
        ("", "--model SPEC or --target URL"),
        ("--target ssh://root:x@127.0.0.1:1", "--disposable"),
        ("--model none --systems paper", "needs a model"),
        ("--model none --systems target", "go together"),
        ("--model none --cases missing.jsonl", "cannot read missing.jsonl"),
    ],
)
def test_a_mistake_is_explained_before_anything_starts(flags, advice, tmp_path, capsys):
    assert main(["eval", "--out", str(tmp_path / "out"), *flags.split()]) == 2
    assert advice in capsys.readouterr().err
    assert not (tmp_path / "out").exists()
