"""The shell that sshd starts for a channel."""

from shellgames.kernel.process import Process
from shellgames.shell import Shell, ash, history, startup, subshells
from shellgames.shell.reading import Reader


async def login(process: Process, command: str | None, resume: bytes | None) -> int:
    """Run `command`, or else read commands, starting from the snapshot `resume` if there is one."""
    if command is not None:
        return await _run_command(process, command.partition("\0")[0])
    kind = process.memory.machine.persona.system.shell
    process.argv = ["-bash" if kind == "bash" else "-sh"]
    if resume is not None:
        shell = Shell.restore(process, resume)
        reader = Reader(shell, resumable=True, resumed=True)
        return await startup.live_interactively(shell, reader.run)
    shell = _new_shell(process, interactive=process.terminal is not None)
    shell.shopts.add("login_shell")
    shell.input_flag = "s"

    async def work() -> int:
        if shell.ash and shell.interactive:
            shell.write_error(ash.greeting(process))
        await startup.read_profile(shell)
        if not shell.dash:
            history.load(shell)
        shell.status = 0
        if shell.interactive:
            process.context.programs.first_prompt(shell)
        return await Reader(shell, resumable=True).run()

    return await (startup.live_interactively if shell.interactive else subshells.live)(shell, work)


def _new_shell(process: Process, *, interactive: bool = False) -> Shell:
    kind, name = process.memory.machine.persona.system.shell, process.argv[0]
    return Shell(process, name, interactive=interactive, dash=kind == "dash", ash=kind == "ash")


async def _run_command(process: Process, command: str) -> int:
    kind = process.memory.machine.persona.system.shell
    process.argv = ["bash" if kind == "bash" else "sh", "-c", command]
    shell = _new_shell(process)
    shell.input_flag = "c"
    if not shell.dash:
        shell.variables.set("BASH", "/bin/bash")
        shell.variables.set("BASH_EXECUTION_STRING", command)

    async def work() -> int:
        if not shell.dash:
            await startup.read_rc_files(shell)  # as Debian's bash does when sshd starts it
        shell.status = 0
        return await process.context.programs.run_line(shell, command)

    return await subshells.live(shell, work)
