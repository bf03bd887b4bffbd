"""`local`: a small model on the CPU, run by llama.cpp inside this process."""

import asyncio
import importlib
import os
import secrets
import shutil
import tempfile
from pathlib import Path
from types import ModuleType

from shellgames.backends.contract import Priority, Progress, Reply, Report, Request
from shellgames.backends.dialect import Dialect
from shellgames.backends.http import CompletionClient
from shellgames.backends.settings import LocalTraits
from shellgames.backends.weights import find_weights
from shellgames.errors import OperatorError

PROMPT_CACHE_MIB = 1024  # keeps each role's fixed prompt evaluated while the roles alternate
BATCH_TOKENS = 128  # a cancellation is noticed only between batches
# Output often copies the prompt. When the last tokens stand there too, those that follow them are
# checked in one batch, where a token costs a third of what it does alone.
MATCHED_TOKENS, DRAFTED_TOKENS = 4, 7


class LocalBackend:
    """llama.cpp's server always listens, so it gets a key and a socket in a private folder."""

    def __init__(self, name: str, traits: LocalTraits, cache: Path) -> None:
        self._name = name
        self._traits = traits
        self._cache = cache
        self._folder = tempfile.mkdtemp(prefix="shellgames-")
        self._socket = f"{self._folder}/llama.sock"
        self._key = secrets.token_hex(16)
        self._client = CompletionClient(
            "http://local/v1", self._key, name, Dialect(traits.context_tokens), socket=self._socket
        )
        self._server: object = None  # it serves for as long as it is referred to
        self._closed = False

    async def start(self, report: Report) -> str:
        def report_unless_closed(progress: Progress) -> None:
            if self._closed:  # the only way to stop the thread
                raise OperatorError("loading was abandoned")
            report(progress)

        llama = await asyncio.to_thread(import_llama)
        path = await asyncio.to_thread(find_weights, self._name, self._cache, report_unless_closed)
        self._server = await asyncio.to_thread(self._serve, llama, path)
        status = path.stat()
        return f"local:{self._name}@{status.st_size}-{int(status.st_mtime)}"

    async def complete(self, request: Request, priority: Priority) -> Reply:
        if request.schema is None:
            return await self._client.continue_text(request)
        return await self._client.chat(request)

    async def healthy(self) -> bool:
        return self._server is not None and os.path.exists(self._socket)

    async def close(self) -> None:
        self._closed = True
        await self._client.close()
        self._server = None
        shutil.rmtree(self._folder, ignore_errors=True)

    def _serve(self, llama: ModuleType, path: Path) -> object:
        traits, params = self._traits, llama.CommonParams()
        params.model.path = str(path)
        params.hostnames = [self._socket]
        params.api_keys = [self._key]
        params.ui = params.endpoint_slots = params.warmup = False
        params.offline = True
        params.verbosity = 1  # errors only
        params.n_parallel = traits.concurrency
        params.n_ctx = traits.context_tokens * traits.concurrency
        params.n_batch = params.n_ubatch = BATCH_TOKENS
        params.cache_ram_mib = PROMPT_CACHE_MIB
        params.speculative.types = [
            llama.common_speculative_type.COMMON_SPECULATIVE_TYPE_NGRAM_SIMPLE
        ]
        params.speculative.ngram_simple.size_n = MATCHED_TOKENS
        params.speculative.ngram_simple.size_m = DRAFTED_TOKENS
        threads = traits.threads or len(os.sched_getaffinity(0))
        params.cpuparams.n_threads = params.cpuparams_batch.n_threads = threads
        try:
            return llama.Server(params)
        except RuntimeError:
            raise OperatorError(
                f"llama.cpp cannot load {path}; check that it is a whole GGUF file, "
                "and that there is memory for it"
            ) from None


def import_llama() -> ModuleType:
    # Threads that spin while they wait are several times slower once the farm wants a core too.
    os.environ.setdefault("OMP_WAIT_POLICY", "passive")
    try:
        return importlib.import_module("xllamacpp")
    except ImportError as error:
        raise OperatorError(
            f"llama.cpp cannot start ({error}); it needs OpenMP, which is libgomp1 on Debian"
        ) from None
