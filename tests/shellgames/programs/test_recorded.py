"""Programs describe themselves as the real ones did when the image was built."""

import pytest

from shellgames.personas import rootfs_of


def recorded(shell, name, arguments):
    program = rootfs_of(shell.memory.machine.image).program(name)
    return program.runs[arguments].replacing(program.path.encode(), name.encode())


@pytest.mark.parametrize("name", ["ls", "curl", "systemctl", "e2fsck", "python3"])
async def test_help_is_the_real_programs(shell, name):
    result = await shell.execute(f"{name} --help")
    assert result == recorded(shell, name, "--help")
    assert (result.stdout + result.stderr).count(b"\n") > 10


async def test_a_program_names_itself_as_it_was_called(shell):
    assert (await shell.run("/bin/ls --color=auto --help")).startswith("Usage: /bin/ls [OPTION]")
    assert (await shell.run("zcat --help")).startswith("Usage: /usr/bin/zcat [OPTION]")
    copy = await shell.run("cat /bin/ls > /tmp/l; chmod +x /tmp/l; /tmp/l --help; /tmp/l -d /etc")
    assert copy.startswith("Usage: /tmp/l [OPTION]") and copy.endswith("\n/etc\n")


@pytest.mark.parametrize("name", ["useradd", "logrotate"])  # computed, and not
async def test_an_unknown_option_gets_the_real_refusal(shell, name):
    refusal = recorded(shell, name, "--zqxjkw").replacing(b"zqxjkw", b"nonesuch")
    assert await shell.execute(f"{name} --nonesuch") == refusal


async def test_an_option_that_the_program_has_is_not_refused(shell):
    assert b"unknown option" not in (await shell.execute("logrotate --force x")).stderr


async def test_options_that_mean_something_else_still_do(shell):
    assert (await shell.run("df -h")).startswith("Filesystem ")
    assert await shell.run("uname -v") == f"{shell.memory.machine.kernel.version}\n"
    assert await shell.run("echo --help | grep -e --help") == "--help\n"


async def test_busybox_and_bash_have_their_own_help(shell):
    assert (await shell.execute("busybox ls --help")).stderr.count(b"\n\t-") > 20
    assert await shell.run("busybox --list | grep -cx -e wget -e tftp") == "2\n"
    assert (await shell.run("help | wc -l; help if | head -1")).startswith("4")
    assert (
        await shell.run("cd --help") == await shell.run("help cd") != await shell.run("help -s cd")
    )
