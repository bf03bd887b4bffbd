import asyncio
import time

from ssh_gateway.time_share import SLICE_S, TimeShare


async def test_a_source_with_many_busy_connections_holds_another_up_for_one_step():
    flooder, other, order = TimeShare(), TimeShare(), []

    def busy_connection():
        def step():
            time.sleep(SLICE_S)
            order.append("flood")
            return False

        return step

    for _ in range(20):
        flooder.run(busy_connection())
    other.run(lambda: order.append("other"))
    while len(order) < 21:
        await asyncio.sleep(0)
    assert order.index("other") == 1
