"""What an actor asks of its node."""

from typing import Any

# Ray places an actor that asks for nothing at random, even with SPREAD, and so also on a
# gateway's own node. That one offers no memory. The amount is a token, which any other node has.
ON_A_WORKING_NODE: dict[str, Any] = {"num_cpus": 0, "memory": 1 << 20}
