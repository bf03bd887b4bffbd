"""Sessions in this process whose model is a scripted endpoint."""

import contextlib
import itertools
import json

from shellgames.backends.dispatcher import Dispatcher
from shellgames.backends.settings import ModelSettings
from shellgames.events import CacheLookup
from shellgames.generation.settings import GenerationSettings
from shellgames.memory.files import Files
from shellgames.memory.inode import ROOT, Listed
from shellgames.model_route.factory import RouteFactory
from shellgames.router import Router
from shellgames.session.visit import Visit
from tests.support.scripted import ScriptedEndpoint
from tests.support.shell import HOST, open_shell


def asked(seen):
    """Return the question in a request, as the model reads it."""
    return json.loads(seen.question)


def repeats_the_command(seen):
    if seen.role == "generator":
        return {"stdout": f"ran {asked(seen)['command']}"}
    return None


def lookups(shell):
    return [event.result for event in shell.logged(CacheLookup)]


def install(shell, *programs):
    """Give the host programs that nobody has written, so that only the model can answer them."""
    for name in programs:
        path = f"/usr/bin/{name}"
        Files(shell.memory.tree, ROOT).install(path, Listed(path, 50_000), 0o755)


class Stage:
    """`visit` logs a new visitor in. A visitor's `route.settle()` stands for a long pause."""

    def __init__(self, endpoint, routes):
        self.endpoint = endpoint
        self.routes = routes
        self.visitors = []
        self._numbers = itertools.count()

    async def visit(self, user="root", host=HOST, sandbox=None, source=None, **options):
        number = next(self._numbers)
        route = self.routes(Visit(f"visit-{number}", host, source or f"198.51.100.{number % 250}"))
        shell = await open_shell(user, router=Router(route, sandbox), host=host, **options)
        shell.route = route
        self.visitors.append(shell)
        return shell

    def replies(self, **fields):
        """Have the generator answer every question so."""
        self.endpoint.answer = lambda seen: fields if seen.role == "generator" else None

    @property
    def questions(self):
        return [asked(seen) for seen in self.endpoint.asked("generator")]


@contextlib.asynccontextmanager
async def staged(answer=repeats_the_command, delay=0.0, traits=None, budgets=None, **settings):
    """Speculation is off unless asked for, so that each request has a typed line behind it."""
    with ScriptedEndpoint(answer, delay) as endpoint:
        model = ModelSettings(spec="openai:main", openai=traits or {}, budgets=budgets or {})
        async with Dispatcher(model, endpoint.environment) as models:
            generation = GenerationSettings(**{"speculation": False} | settings)
            stage = Stage(endpoint, RouteFactory(models, generation))
            try:
                yield stage
            finally:
                for visitor in stage.visitors:
                    await visitor.close()
