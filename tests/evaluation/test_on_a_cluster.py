"""An evaluation on a cluster that is already running."""

import json
import os
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.cluster import nodes
from tests.support.evaluation import write_lines
from tests.support.farm import ROOT, Farm, free_port, shellgames
from tests.support.scripted import ScriptedEndpoint


@pytest.fixture(scope="module")
def cluster():
    port = free_port()
    dashboard = {"dashboard_port": port, "dashboard_agent_listen_port": free_port()}
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("RAY_TMPDIR", "")  # so that what `nodes` sets is undone
        with nodes(1, include_dashboard=True, dashboard_host="127.0.0.1", **dashboard) as started:
            started.jobs = f"http://127.0.0.1:{port}"
            yield started


def test_a_submitted_job_runs_and_its_results_are_fetched(cluster, tmp_path):
    evaluation = "-m cluster eval --model none --tasks correctness --sample 4 --out run"
    submission = [
        *(Path(sys.executable).with_name("ray"), "job", "submit", "--address", cluster.jobs),
        *("--runtime-env", "deploy/ray/runtime-env.yaml", "--", sys.executable),
        *shlex.split(evaluation),
    ]
    job = subprocess.run(submission, cwd=ROOT, env=os.environ, capture_output=True, text=True)
    assert job.returncode == 0, job.stdout + job.stderr
    assert (cluster.home / "run/report.html").exists()

    fetched = shellgames("eval", "fetch", "run", "--address", cluster.jobs, "--out", tmp_path)
    assert fetched.returncode == 0, fetched.stderr
    assert json.loads((tmp_path / "results.json").read_bytes())["correctness"]["correct"] == 4
    assert (tmp_path / "report.html").read_text() == (cluster.home / "run/report.html").read_text()


@pytest.mark.slow
def test_beside_a_farm_it_borrows_the_model_and_leaves_no_trace(cluster, tmp_path):
    step = {"input": "udevadm info marker7731", "shows": ["invented"]}
    cases = write_lines(tmp_path / "cases", {"id": "a", "task": "generator", "steps": [step]})
    joining = ["--model", "openai:scripted", "--ray-address", cluster.address]
    with (
        ScriptedEndpoint(lambda _: {"stdout": "invented"}) as endpoint,
        Farm(tmp_path / "farm", *joining, environment=endpoint.environment) as farm,
    ):
        run = shellgames(
            *("eval", *joining, "--systems", "shellgames", "--cases", cases, "--out", tmp_path),
            # No pool of its own could work with these.
            environment={"OPENAI_BASE_URL": endpoint.url, "OPENAI_API_KEY": "wrong"},
        )
    assert run.returncode == 0, run.stderr
    assert "at low priority" in run.stderr
    assert json.loads((tmp_path / "results.json").read_bytes())["generator"]["accuracy"] == 1
    kept = [path.read_bytes() for path in farm.data_dir.rglob("*") if path.is_file()]
    assert kept and not any(b"marker7731" in content for content in kept)
    assert not any(log.stat().st_size for log in farm.data_dir.glob("events.jsonl"))
