"""apt changes what is installed, for the shell and for dpkg alike."""

import pytest

from shellgames.events import MachineChanged


@pytest.mark.parametrize("name", ["nmap", "ripgrep"])  # in the catalogue, and beyond it
async def test_install_makes_a_program_and_remove_takes_it_away(shell, name):
    check = f"which {name}; dpkg -l | grep -c '^ii  {name} '"
    assert await shell.run(check) == "0\n"
    await shell.run(f"apt-get install -y {name}")
    assert await shell.run(check) == f"/usr/bin/{name}\n1\n"
    assert (await shell.execute(f"{name} --version")).status == 0
    await shell.run(f"apt remove -y {name}")
    assert await shell.run(check) == "0\n"
    changes = [each.change for each in shell.logged(MachineChanged) if each.name == name]
    assert changes == ["installed", "removed"]


async def test_install_asks_before_it_adds_dependencies(shell):
    assert (await shell.run("apt install jq")).endswith("Do you want to continue? [Y/n] ")
    assert await shell.run("n") == "Abort.\n"
    assert "jq" not in shell.memory.machine.packages


async def test_an_essential_package_stays(shell):
    assert (await shell.execute("apt-get remove -y bash")).status == 100
    assert "bash" in shell.memory.machine.packages
