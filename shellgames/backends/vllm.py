"""`vllm:NAME`: vLLM's engine on the GPUs of this process."""

import asyncio
import os
import uuid
from typing import TYPE_CHECKING, Any

from shellgames.backends.contract import ModelError, Priority, Reply, Report, Request
from shellgames.backends.settings import VllmTraits
from shellgames.settings import OperatorError

if TYPE_CHECKING:
    from vllm.inputs import EngineInput
    from vllm.sampling_params import SamplingParams
    from vllm.v1.engine.async_llm import AsyncLLM

ENVIRONMENT = {
    "VLLM_NO_USAGE_STATS": "1",
    "DO_NOT_TRACK": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "VLLM_HOST_IP": "127.0.0.1",  # a replica is on one machine; this also spares a route probe
}


class VllmBackend:
    def __init__(self, name: str, traits: VllmTraits) -> None:
        self._name = name
        self._traits = traits
        self._engine: AsyncLLM | None = None

    async def start(self, report: Report) -> str:
        os.environ.update(ENVIRONMENT)  # before the import, which reads them
        try:
            self._engine = await asyncio.to_thread(self._load)
        except Exception as error:  # vLLM, PyTorch and the hub each have their own
            cause = str(error).partition("\n")[0]
            raise OperatorError(
                f"vLLM cannot load {self._name} ({type(error).__name__}: {cause}); "
                "check the name, and that the model fits the GPUs"
            ) from None
        return f"vllm:{self._name}"

    async def complete(self, request: Request, priority: Priority) -> Reply:
        from vllm.exceptions import VLLMClientError, VLLMError

        assert self._engine
        try:
            # When this task is cancelled, `generate` aborts the request in the engine.
            outputs = self._engine.generate(
                await _render(self._engine, request),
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
        )
        return AsyncLLM.from_engine_args(arguments)


async def _render(engine: "AsyncLLM", request: Request) -> "EngineInput":
    from vllm.renderers import ChatParams

    prompts: list[EngineInput]
    if request.schema is None:
        prompts = await engine.renderer.render_cmpl_async([{"prompt": request.text}])
        return prompts[0]
    messages: list[Any] = [vars(message) for message in request.messages]
    # Thinking that a template opens could not be closed within the schema.
    options = {"add_generation_prompt": True, "enable_thinking": False, "tokenize": False}
    _, prompts = await engine.renderer.render_chat_async(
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
