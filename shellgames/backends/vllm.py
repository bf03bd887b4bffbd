"""`vllm:NAME`: vLLM's engine on the GPUs or the CPUs of this process."""

import asyncio
import contextlib
import importlib.metadata
import os
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from shellgames.backends.contract import ModelError, Priority, Progress, Reply, Report, Request
from shellgames.backends.settings import VllmTraits
from shellgames.errors import OperatorError

if TYPE_CHECKING:
    from vllm.inputs import EngineInput
    from vllm.renderers import BaseRenderer
    from vllm.sampling_params import SamplingParams
    from vllm.v1.engine.async_llm import AsyncLLM

ENVIRONMENT = {
    "VLLM_NO_USAGE_STATS": "1",
    "DO_NOT_TRACK": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "VLLM_HOST_IP": "127.0.0.1",  # a replica is on one machine; this also spares a route probe
    "GLOO_SOCKET_IFNAME": "lo",  # or PyTorch's workers listen at the address of the host's name
}
DEFAULTS = {
    "VLLM_LOGGING_LEVEL": "ERROR",
    "HF_HUB_DISABLE_PROGRESS_BARS": "1",  # they count files, and Ray garbles them
    "VLLM_CPU_KVCACHE_SPACE": "4",  # GiB; without it a CPU build takes most of the memory
    # Ray reserves a number of CPUs, and sets OMP_NUM_THREADS to it. vLLM would take every core.
    "VLLM_CPU_OMP_THREADS_BIND": "nobind",
}
PROGRESS_SECONDS = 0.5


def is_cpu_build() -> bool:
    """Judge the installed vLLM as it does itself, but without the seconds that an import takes."""
    for name in ("vllm", "vllm-cpu"):
        with contextlib.suppress(importlib.metadata.PackageNotFoundError):
            return "cpu" in name + importlib.metadata.version(name)
    return False


class VllmBackend:
    def __init__(self, name: str, traits: VllmTraits) -> None:
        self._name = name
        self._traits = traits
        self._engine: AsyncLLM | None = None

    async def start(self, report: Report) -> str:
        os.environ.update(DEFAULTS | dict(os.environ) | ENVIRONMENT)  # the import reads them
        watcher = asyncio.create_task(_report_download(self._name, report))
        try:
            self._engine = await asyncio.to_thread(self._load)
        except Exception as error:  # vLLM, PyTorch and the hub each have their own
            cause = str(error).partition("\n")[0]
            raise OperatorError(
                f"vLLM cannot load {self._name} ({type(error).__name__}: {cause}); "
                "check the name, and that the model fits the memory"
            ) from None
        finally:
            watcher.cancel()
        return f"vllm:{self._name}"

    async def complete(self, request: Request, priority: Priority) -> Reply:
        from vllm.exceptions import VLLMClientError, VLLMError

        assert self._engine
        try:
            # When this task is cancelled, `generate` aborts the request in the engine.
            outputs = self._engine.generate(
                await render(self._engine.renderer, request),
                _sampling(request),
                uuid.uuid4().hex,
                priority=int(priority),
            )
            output = [output async for output in outputs][-1]
        except VLLMError as error:
            refused = isinstance(error, VLLMClientError)
            raise ModelError("refused" if refused else "unreachable", ascii(error)) from None
        completion = output.outputs[0]
        return Reply(
            completion.text,
            len(output.prompt_token_ids or ()),
            len(completion.token_ids),
            truncated=completion.finish_reason == "length",
        )

    async def healthy(self) -> bool:
        return self._engine is not None and not self._engine.errored

    async def close(self) -> None:
        if self._engine is not None:
            self._engine.shutdown()
            self._engine = None

    def _load(self) -> "AsyncLLM":
        from vllm.engine.arg_utils import AsyncEngineArgs
        from vllm.v1.engine.async_llm import AsyncLLM

        traits = self._traits
        arguments = AsyncEngineArgs(
            model=self._name,
            tensor_parallel_size=traits.tensor_parallel,
            # The actor has reserved the GPUs, so vLLM must not ask Ray for more.
            distributed_executor_backend="mp" if traits.tensor_parallel > 1 else "uni",
            gpu_memory_utilization=traits.gpu_memory,
            max_model_len=traits.context_tokens,
            max_num_seqs=traits.concurrency,
            enable_prefix_caching=True,
            scheduling_policy="priority",
            disable_log_stats=True,
            use_tqdm_on_load=False,
            enforce_eager=is_cpu_build(),  # where compiling takes minutes, and a C++ compiler
        )
        return AsyncLLM.from_engine_args(arguments)


async def _report_download(name: str, report: Report) -> None:
    """vLLM picks the files and fetches them in silence, in another process. So watch its cache."""
    from huggingface_hub.constants import HF_HUB_CACHE

    blobs = Path(HF_HUB_CACHE, f"models--{name.replace('/', '--')}", "blobs")
    before = done = sum(_sizes(blobs))
    try:
        while True:
            await asyncio.sleep(PROGRESS_SECONDS)
            if (size := sum(_sizes(blobs))) > done:
                done = size
                report(Progress(f"Fetching {name}", done - before, None))
    finally:
        if done > before:
            report(Progress(f"Fetching {name}", done - before, done - before))


def _sizes(folder: Path) -> Iterator[int]:
    for path in folder.glob("*"):
        with contextlib.suppress(FileNotFoundError):  # it was renamed, being complete
            yield path.stat().st_size


async def render(renderer: "BaseRenderer[Any]", request: Request) -> "EngineInput":
    from vllm.renderers import ChatParams
    from vllm.utils.mistral import is_mistral_tokenizer

    prompts: list[EngineInput]
    if request.schema is None:
        prompts = await renderer.render_cmpl_async([{"prompt": request.text}])
        return prompts[0]
    messages: list[Any] = [vars(message) for message in request.messages]
    # Thinking that a template opens could not be closed within the schema.
    options = {"add_generation_prompt": True, "enable_thinking": False}
    # As in `vllm serve`: Mistral's control tokens have no text, so its template must tokenize.
    options["tokenize"] = is_mistral_tokenizer(renderer.tokenizer)
    _, prompts = await renderer.render_chat_async(
        [messages], ChatParams(chat_template_kwargs=options)
    )
    return prompts[0]


def _sampling(request: Request) -> "SamplingParams":
    from vllm.sampling_params import RequestOutputKind, SamplingParams, StructuredOutputsParams

    schema = request.schema
    return SamplingParams(
        max_tokens=request.max_tokens,
        temperature=request.temperature,
        seed=request.seed,
        stop=list(request.stop),
        structured_outputs=None if schema is None else StructuredOutputsParams(json=dict(schema)),
        output_kind=RequestOutputKind.FINAL_ONLY,
    )
