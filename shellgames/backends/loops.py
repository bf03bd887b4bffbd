"""Ends a reply that has begun to repeat itself. A small model would go on to its token limit."""

from collections.abc import AsyncIterable
from typing import Any

from shellgames.backends.contract import ModelError, Reply

LOOP_CHARACTERS = 30  # a shorter repeat, such as two closing braces, may be meant


def before_the_repeat(text: str) -> str | None:
    """If the last whole lines repeat those just before them, return the text without them."""
    lines = [f"{line}\n" for line in text.split("\n")[:-1]]
    for count in range(1, len(lines) // 2 + 1):
        last = lines[-count:]
        if last == lines[-2 * count : -count] and sum(map(len, last)) >= LOOP_CHARACTERS:
            return "".join(lines[:-count])
    return None


async def read_until_it_loops(chunks: AsyncIterable[Any]) -> Reply:
    """Read llama.cpp's stream, in which each chunk has the counts of tokens so far."""
    text = ""
    async for chunk in chunks:
        [choice], timings = chunk["choices"], chunk["timings"]
        tokens = timings["cache_n"] + timings["prompt_n"], timings["predicted_n"]
        text += choice["text"]
        if "\n" in choice["text"] and (kept := before_the_repeat(text)):
            return Reply(kept, *tokens)
        if reason := choice["finish_reason"]:
            return Reply(text, *tokens, truncated=reason == "length")
    raise ModelError("unreachable", "the reply broke off")
