import shutil
from pathlib import Path

import pytest

from shellgames.events import CommandFinished, ProgramInput
from tests.support.sandbox import python, really


async def until_shown(shell, text):
    await shell.until(lambda: text in shell.terminal.output[1] and shell.terminal.want)
    shell.terminal.output[1].clear()


async def at_prompt(shell):
    await shell.until(lambda: shell.terminal.want and shell.terminal.want.resume)
    return await shell.read()


@pytest.mark.parametrize("user", ["root", "deploy"])
async def test_a_program_sees_the_same_user_host_directory_and_terminal(sandboxed, user):
    shell = await sandboxed(user)
    await shell.run("cd /var/tmp; export GREETING=hello")
    expected = await shell.run("echo $(id -u) $(id -un) $(hostname) $PWD $GREETING $COLUMNS")
    code = (
        "import os, pwd; print(os.getuid(), pwd.getpwuid(os.getuid())[0], os.uname()[1],"
        "os.getcwd(), os.environ['GREETING'], os.get_terminal_size()[0])"
    )
    assert await shell.run(python(code)) == expected
    assert shell.logged(CommandFinished)[-1].routes == {"python3": "sandbox"}
    facts = (
        "cat /proc/version /proc/sys/kernel/osrelease /proc/mounts /proc/1/cgroup /proc/1/comm;"
        "head -1 /proc/meminfo; head -5 /proc/cpuinfo; uname -snrvm; nproc; ls /.dockerenv"
    )
    assert await shell.run(really(facts)) == await shell.run(facts)
    code = "import os; print('MemTotal:', os.sysconf('SC_PHYS_PAGES') * 4, 'kB')"
    memory = await shell.run("head -1 /proc/meminfo")
    assert (await shell.run(python(code))).split() == memory.split()
    assert await shell.run(really("cat /proc/kallsyms /proc/zoneinfo /proc/interrupts")) == ""


async def test_pipes_redirects_and_statuses_cross_the_routes(sandboxed):
    shell = await sandboxed()
    upper = python("import sys; sys.stdout.write(sys.stdin.read().upper())")
    await shell.run(f"printf 'b\\na\\n' > f; cat f | {upper} | sort > g")
    assert await shell.run("cat g") == "A\nB\n"
    assert await shell.run(f"seq 200000 | {upper} | {upper} | tail -1") == "200000\n"
    assert await shell.run(
        python("print(open(__import__('sys').argv[1]).read())") + " <(echo x)"
    ) == ("x\n\n")
    assert await shell.run(python("exit(7)") + "; echo $?") == "7\n"
    assert await shell.run(python("while 1: print('y')") + " 2>/dev/null | head -1") == "y\n"
    result = await shell.execute(python("import sys; print(1); sys.exit('no')"))
    assert result == (b"1\n", b"no\n", 1)
    await shell.run("printf '#!/usr/bin/env python3\\nprint(6 * 7)\\n' > s; chmod +x s")
    assert await shell.run("./s") == "42\n"
    # What a program leaves unread goes to the next command.
    loop = "seq 3 | while read n; do python3 -c pass; echo $n; done"
    assert await shell.run(loop) == "1\n2\n3\n"


async def test_the_list_and_the_exact_routes_gaps_decide_what_really_runs(sandboxed):
    async def route_of(shell, line):
        await shell.run(line)
        return [*shell.logged(CommandFinished)[-1].routes.values()]

    shell = await sandboxed(programs=("perl*",))
    assert await route_of(shell, "python3 -c pass") == ["exact"]
    assert await route_of(shell, "cat --help") == ["sandbox"]
    assert b"--show-all" in shell.raw_output


@pytest.mark.parametrize("allowed", [False, True])
async def test_an_uploaded_binary_runs_only_if_the_operator_allows(sandboxed, allowed):
    shell = await sandboxed(run_uploads=allowed)
    await shell.execute("cat > upload; chmod +x upload", Path("/usr/bin/echo").read_bytes())
    assert ("really ran" in await shell.run("./upload really ran")) == allowed


async def test_what_a_compiler_builds_runs(sandboxed, settings):
    if settings.driver == "docker" or not shutil.which("gcc", path="/usr/bin"):
        pytest.skip("needs gcc, which the tests' small image lacks")
    shell = await sandboxed()
    await shell.run("apt-get install -y gcc; echo 'int main() { return 6 * 7; }' > a.c")
    assert await shell.run("gcc a.c && ./a.out; echo $?") == "42\n"


async def test_keys_resizing_ctrl_z_and_ctrl_c_reach_the_program(sandboxed):
    shell = await sandboxed()
    # A blocked signal waits for its turn. Python can sleep through one that has a handler.
    code = (
        "import os, signal; print('got', input('name? ')); resized = [signal.SIGWINCH];"
        "signal.pthread_sigmask(signal.SIG_BLOCK, resized); print('rea' + 'dy');"
        "[print('now', *os.get_terminal_size()) for _ in range(99) if signal.sigwaitinfo(resized)]"
    )
    shell.send(python(code).encode() + b"\n")
    await until_shown(shell, b"name? ")
    shell.send(b"Ann\r")
    await until_shown(shell, b"ready")
    shell.resize(70, 20)
    await until_shown(shell, b"now 70 20")
    shell.send(b"\x1a")
    assert "Stopped" in await at_prompt(shell)
    assert not shell.terminal.raw
    shell.resize(60, 10)
    shell.send(b"fg\n")
    await until_shown(shell, b"now 60 10")
    shell.send(b"\x03")
    assert "KeyboardInterrupt" in await at_prompt(shell)
    assert await shell.run("echo $?") == "130\n"
    assert shell.logged(ProgramInput) == [ProgramInput("python3", "Ann")]


async def test_a_program_that_suspends_itself_as_vim_does_is_shown_first_and_resumes(sandboxed):
    shell = await sandboxed()
    code = (
        "import os, signal; [os.write(1, b'%d ' % n) for n in range(2000)];"
        "os.kill(0, signal.SIGTSTP); os.kill(0, signal.SIGTERM)"
    )
    shell.send(python(code).encode() + b"\n")
    await shell.until(lambda: b"Stopped" in shell.terminal.output[1] + shell.terminal.output[2])
    assert "1999" in (await at_prompt(shell)).partition("Stopped")[0]
    assert (await shell.run("fg; echo $?")).endswith("143\n")


async def test_a_programs_parent_looks_like_a_shell_and_is_closed_to_it(sandboxed):
    shell = await sandboxed()
    code = "import os; print(open(f'/proc/{os.getppid()}/cmdline').read().strip(chr(0)))"
    assert await shell.run(python(code)) == "-bash\n"
    opened = python("import os; open(f'/proc/{os.getppid()}/mem')")
    assert "PermissionError" in await shell.run(opened)


async def test_nano_edits_a_file(sandboxed):
    if not shutil.which("nano", path="/usr/bin"):
        pytest.skip("needs nano")
    shell = await sandboxed()
    await shell.run("echo world > note")
    shell.send(b"nano note\n")
    await until_shown(shell, b"world")
    assert shell.terminal.raw
    shell.send(b"hello \x13\x18")
    await at_prompt(shell)
    assert await shell.run("cat note") == "hello world\n"


async def test_what_a_killed_program_wrote_is_kept(sandboxed):
    shell = await sandboxed()
    code = "import time; open('early', 'w').write('kept'); print('up', flush=True); time.sleep(60)"
    await shell.run(f"mkfifo up; {python(code)} > up &")
    await shell.run("read < up; kill -9 $!; wait; python3 -c pass")
    assert await shell.run("cat early") == "kept"
