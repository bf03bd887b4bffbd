"""Servers on loopback that stand where an operator's log collector or chat would."""

import asyncio
import contextlib
import json

from aiohttp import web


class WebReceiver:
    """Answers with each of `statuses` once, and then with 200. None never answers."""

    def __init__(self):
        self.statuses = []
        self.requests = []
        self.taken = []  # the JSON lines of the requests that got 200
        self.url = ""
        self.reply = lambda lines: {}
        self.refusal = {}

    async def handle(self, request):
        body = await request.read()
        self.requests.append(request)
        status = self.statuses.pop(0) if self.statuses else 200
        if status is None:
            await asyncio.Event().wait()
        if status == 200:
            self.taken += (lines := [*map(json.loads, body.splitlines())])
            return web.json_response(self.reply(lines))
        return web.json_response(self.refusal, status=status, headers={"Location": "/elsewhere"})


@contextlib.asynccontextmanager
async def web_receiver(port=0, tls=None):
    receiver = WebReceiver()
    runner = web.ServerRunner(web.Server(receiver.handle), shutdown_timeout=0.01)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", port, ssl_context=tls).start()
    receiver.url = f"http{'s' if tls else ''}://127.0.0.1:{runner.addresses[0][1]}/hook/s3cret"
    try:
        yield receiver
    finally:
        await runner.cleanup()
