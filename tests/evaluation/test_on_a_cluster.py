"""An evaluation on a cluster that is already running."""

import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.evaluation import write_lines
from tests.support.farm import ROOT, Farm, free_port, shellgames
from tests.support.scripted import ScriptedEndpoint

JOBS = ("127.0.0.1", 8265)
JOBS_URL = "http://{}:{}".format(*JOBS)


@pytest.fixture(scope="module")
def head():
    """Yield the address of a `shellgames node` that takes jobs."""
    try:
        socket.create_server(JOBS).close()
    except OSError:
        pytest.skip("another program has the port of Ray's job API")
    address = f"127.0.0.1:{free_port()}"
    command = [sys.executable, "-m", "cluster", "node", "--head", address, "--jobs"]
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True) as node:
        try:
            assert any("is ready" in line for line in node.stdout)
            yield address
        finally:
            node.terminate()


def test_a_submitted_job_runs_and_its_results_are_fetched(head, tmp_path):
    remote = tmp_path / "on the head"
    submission = [
        *(Path(sys.executable).with_name("ray"), "job", "submit", "--address", JOBS_URL),
        *("--runtime-env", "deploy/ray/runtime-env.yaml", "--", sys.executable),
        *("-m", "cluster", "eval", "--model", "none", "--tasks", "correctness"),
        *("--sample", "4", "--out", remote),
    ]
    job = subprocess.run(submission, cwd=ROOT, capture_output=True, text=True)
    assert job.returncode == 0, job.stdout + job.stderr

    fetched = shellgames("eval", "fetch", remote, "--address", JOBS_URL, "--out", tmp_path)
    assert fetched.returncode == 0, fetched.stderr
    assert json.loads((tmp_path / "results.json").read_bytes())["correctness"]["correct"] == 4
    assert (tmp_path / "report.html").read_text() == (remote / "report.html").read_text()


def test_beside_a_farm_it_borrows_the_model_and_leaves_no_trace(head, tmp_path):
    step = {"input": "nginx -s marker7731", "shows": ["invented"]}
    cases = write_lines(tmp_path / "cases", {"id": "a", "task": "generator", "steps": [step]})
    joining = ["--model", "openai:scripted", "--ray-address", head]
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
