"""One audit: of a persona in this process, or of a running farm over SSH."""

from collections.abc import Callable

from evaluation.audit import history
from evaluation.audit.originals import compare_with_image
from evaluation.audit.probes import NOT_DEBIAN, run_probes
from evaluation.audit.tells import Report
from evaluation.audit.visitor import AuditTerminal, ModelSpy, Visitor
from evaluation.terminals.prompted import NoPrompt
from evaluation.terminals.ssh import SshTerminal, Target
from shellgames.errors import OperatorError
from shellgames.kernel.limits import Limits
from shellgames.memory.persona import Persona
from shellgames.personas.withholding import Routes, build_for
from shellgames.router import SandboxRoute


async def audit_persona(
    persona: Persona,
    limits: Limits,
    make_sandbox: Callable[[], SandboxRoute] | None = None,
    *,
    has_model: bool = False,
) -> Report:
    routes = Routes(sandbox=make_sandbox is not None, model=has_model)
    image = build_for(persona, routes)

    def visit() -> Visitor:
        spy, sandbox = ModelSpy() if has_model else None, make_sandbox() if make_sandbox else None
        return Visitor(AuditTerminal(image, limits, sandbox, spy), spy)

    having = f"{'a' if routes.sandbox else 'no'} sandbox and {'a' if has_model else 'no'} model"
    report, visitor = Report(subject=f"{persona.name}, with {having}"), visit()
    try:
        if await run_probes(visitor, report):
            await history.replay_histories(visitor, visit, report)
        else:
            report.skipped[history.CHECK.name] = NOT_DEBIAN
        await compare_with_image(persona, image, routes, visitor, report)
    finally:
        await visitor.terminal.close()
    return report


async def audit_farm(target: Target, persona: Persona | None, routes: Routes) -> Report:
    """A mistyped address may be a real server, so this only reads."""
    terminal = SshTerminal(target)
    report, visitor = Report(subject=str(target)), Visitor(terminal)
    report.skipped[history.CHECK.name] = "an audit over SSH only reads"
    try:
        await terminal.log_in()
        if (await visitor.run("id -u")).lines != ["0"]:
            raise OperatorError(f"{target} gave no root shell; name root in --target")
        await run_probes(visitor, report)
        if persona:
            await compare_with_image(persona, build_for(persona, routes), routes, visitor, report)
        else:
            report.skipped["the comparison with the image"] = "no PERSONA is named"
        if (await visitor.run("true")).status is None:
            raise OperatorError(f"{target} stopped answering during the audit; try again")
    except NoPrompt as error:
        raise OperatorError(f"cannot log in to {target} ({error}); check --target") from None
    finally:
        await terminal.close()
    return report
