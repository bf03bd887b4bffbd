"""`shellgames audit`: list what would give a decoy away."""

import argparse
import asyncio
import functools
import json
from collections.abc import AsyncIterator
from typing import TYPE_CHECKING

from cluster.commands import Commands
from cluster.config import add_config_flags, load_config
from shellgames.errors import OperatorError

if TYPE_CHECKING:
    from evaluation.audit.tells import Report

FOUND_TELLS = 3  # the exit status; 2 means that the audit did not run


def register(commands: Commands) -> None:
    parser = commands.add_parser("audit", help="list what would give a decoy away")
    flag = parser.add_argument
    flag("personas", nargs="*", metavar="PERSONA", help="a name or a file; default: the farm's")
    flag("--target", metavar="URL", help="your running farm: ssh://root:PASSWORD@HOST:PORT")
    flag("--json", action="store_true", help="print one JSON object for each persona")
    add_config_flags(parser)
    parser.set_defaults(run=lambda arguments: asyncio.run(_audit(arguments)))


async def _audit(arguments: argparse.Namespace) -> int:
    if any("://" in spec for spec in arguments.personas):
        raise OperatorError("a PERSONA is a name or a file; put an address after --target")
    if arguments.target and arguments.personas[1:]:
        raise OperatorError("--target visits one decoy; name at most one PERSONA")
    status = 0
    async for report in _reports(arguments):
        text = json.dumps(report.model_dump()) if arguments.json else "\n".join(report.lines())
        print(text, end="\n" if arguments.json else "\n\n", flush=True)
        status = FOUND_TELLS if report.fails else status
    return status


async def _reports(arguments: argparse.Namespace) -> AsyncIterator["Report"]:
    from cluster.images import routes_of
    from evaluation.audit.auditor import audit_farm, audit_persona
    from evaluation.terminals.session import SOURCE
    from evaluation.terminals.ssh import Target
    from shellgames.personas import load_persona
    from shellgames.sandbox.choice import choose_driver
    from shellgames.sandbox.route import Sandboxes

    config = load_config(arguments)
    routes, exposed = routes_of(config), config.gateway.admits_strangers
    personas = [load_persona(spec) for spec in arguments.personas]
    if arguments.target:
        yield await audit_farm(Target.parse(arguments.target), next(iter(personas), None), routes)
        return
    specs = dict.fromkeys([*config.personas.names, *config.site.roles.values()])
    personas = personas or [*map(load_persona, specs)]
    driver = await choose_driver(config.sandbox, exposed=exposed, mirror=config.personas.mirror)
    make_sandbox = functools.partial(Sandboxes, driver, config.sandbox, SOURCE) if driver else None
    for persona in personas:
        yield await audit_persona(persona, config.limits, make_sandbox, has_model=routes.model)
