"""apt changes what is installed, for the shell and for dpkg alike."""

from shellgames.events import MachineChanged
from tests.support.mirror import deb_of


async def test_install_gives_the_real_package_and_remove_takes_it_away(shell):
    status = "grep -cx 'Package: nmap' /var/lib/dpkg/status"
    check = f"which nmap; dpkg -l | grep -c '^ii  nmap '; {status}"
    assert await shell.run(check) == "0\n0\n"
    await shell.run("apt-get install -y nmap")
    assert await shell.run(check) == "/usr/bin/nmap\n1\n1\n"
    assert await shell.run("cd /; cat /var/lib/dpkg/info/nmap*.md5sums | md5sum -c --quiet") == ""
    assert (await shell.run("nmap --version")).startswith("Nmap version 7.")
    await shell.run("apt remove -y nmap")
    assert await shell.run(check) == "0\n0\n"
    changes = [each.change for each in shell.logged(MachineChanged) if each.name == "nmap"]
    assert changes == ["installed", "removed"]


async def test_what_was_not_fetched_with_the_image_has_its_real_version_and_cannot_be_had(shell):
    version = (await shell.run("apt-cache policy ripgrep")).split()[4]
    assert f"ripgrep_{version}_" in await shell.run("apt-cache show ripgrep")
    result = await shell.execute("apt-get install -y ripgrep")
    assert result.status == 100 and f"ripgrep_{version}_".encode() in result.stderr.replace(
        b"%2b", b"+"
    )
    assert "ripgrep" not in shell.memory.machine.packages
    assert b"Unable to locate" in (await shell.execute("apt-get install -y nonesuch")).stderr


async def test_a_removed_package_can_be_installed_again(shell):
    before = await shell.run("dpkg -s bc; md5sum /usr/bin/bc")
    await shell.run("apt-get purge -y bc; apt-get install -y bc")
    assert await shell.run("dpkg -s bc; md5sum /usr/bin/bc") == before


async def test_a_visitors_own_package_is_unpacked_and_its_script_runs(shell):
    control = "Package: kit\nVersion: 3.1\nArchitecture: all\n"
    package = deb_of(control, {"opt/kit": b"payload"}, postinst=b"#!/bin/sh\necho $1 > /tmp/ran\n")
    assert (await shell.execute("cat > k.deb; dpkg -i k.deb", package)).status == 0
    assert (
        await shell.run("dpkg-query -W kit; cat /tmp/ran /opt/kit")
        == "kit\t3.1\nconfigure\npayload"
    )
    assert (await shell.execute("cat > k.deb; dpkg -i k.deb", package[:150])).status == 1


async def test_install_asks_before_it_adds_dependencies(shell):
    assert (await shell.run("apt install jq")).endswith("Do you want to continue? [Y/n] ")
    assert await shell.run("n") == "Abort.\n"
    assert "jq" not in shell.memory.machine.packages


async def test_an_essential_package_stays(shell):
    assert (await shell.execute("apt-get remove -y bash")).status == 100
    assert "bash" in shell.memory.machine.packages


async def test_a_compiler_comes_with_the_c_library_that_it_recommends(shell):
    assert "Inst libc6-dev" in await shell.run("apt-get -s install gcc")
    assert "libc6-dev" not in await shell.run("apt-get -s --no-install-recommends install gcc")
