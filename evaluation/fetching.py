"""Brings a run's results home from a cluster, through the Jobs API that started it."""

import base64
import binascii
import gzip
import re
import shlex
import time
import zlib

from ray.exceptions import AuthenticationError
from ray.job_submission import JobStatus, JobSubmissionClient

from evaluation.results import FILE, Results
from shellgames.errors import OperatorError

PATIENCE_S = 120
POLL_S = 0.25
_PAYLOAD = re.compile(r"^results:([A-Za-z0-9+/=]*)$", re.MULTILINE)


def fetch(address: str, directory: str) -> Results:
    """A second job prints the file. Jobs run on the head, so it finds what the first one wrote."""
    path = shlex.quote(f"{directory}/{FILE}")
    printing = f"cd && test -r {path} && echo results:$(gzip -c < {path} | base64 -w0)"
    try:
        client = JobSubmissionClient(address)
        job = client.submit_job(entrypoint=printing)
        deadline = time.monotonic() + PATIENCE_S
        while not (status := client.get_job_status(job)).is_terminal():
            if time.monotonic() > deadline:
                raise OperatorError(f"{address} ran no job within {PATIENCE_S} s; try again")
            time.sleep(POLL_S)
        payload = _PAYLOAD.search(client.get_job_logs(job))
        client.delete_job(job)
    except (OSError, RuntimeError, ValueError, AuthenticationError) as error:
        cause = str(error).strip().partition("\n")[0]
        raise OperatorError(
            f"cannot use the Jobs API at {address} ({cause}); check --address and RAY_AUTH_TOKEN"
        ) from None
    if status != JobStatus.SUCCEEDED or not payload:
        raise OperatorError(f"the cluster's head has no {path}; give the --out of a finished job")
    try:
        return Results.parse(gzip.decompress(base64.b64decode(payload[1])), path)
    except (binascii.Error, EOFError, OSError, zlib.error):
        raise OperatorError(f"{path} was damaged on its way; try again") from None
