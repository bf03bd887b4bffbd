"""Building the personas in a process of its own.

A build makes a hundred thousand objects, and Python would keep their 70 MB for good. During a
reload it would also hold up every shell for seconds.
"""

import asyncio
import contextlib
import logging
import pickle
import sys

from shellgames.errors import OperatorError
from shellgames.personas.withholding import Routes
from ssh_gateway.site.decoys import Decoys
from ssh_gateway.site.settings import PersonaSettings, SiteSettings


async def build_decoys(personas: PersonaSettings, site: SiteSettings, routes: Routes) -> Decoys:
    """Raise `OperatorError` for a bad persona or link."""
    pipe = asyncio.subprocess.PIPE
    builder = await asyncio.create_subprocess_exec(
        sys.executable, "-P", "-m", __name__, stdin=pipe, stdout=pipe, start_new_session=True
    )
    try:
        output, _ = await builder.communicate(pickle.dumps((personas, site, routes)))
    finally:
        with contextlib.suppress(ProcessLookupError):
            builder.kill()
    if builder.returncode:
        raise OperatorError(f"building the personas ended with status {builder.returncode}")
    built: Decoys | OperatorError = pickle.loads(output)
    if isinstance(built, OperatorError):
        raise built
    return built


def _build() -> Decoys | OperatorError:
    try:
        return Decoys(*pickle.load(sys.stdin.buffer))
    except OperatorError as error:
        return OperatorError(str(error))


if __name__ == "__main__":
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s", datefmt="%F %T")
    pickle.dump(_build(), sys.stdout.buffer)
