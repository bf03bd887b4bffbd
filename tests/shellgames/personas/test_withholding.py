import functools
import posixpath

import pytest

from shellgames.events import BinaryRun
from shellgames.images.control import fields_of, paragraphs, requirements
from shellgames.memory.files import Files
from shellgames.memory.inode import ROOT
from shellgames.memory.tree import Quota
from shellgames.personas import derive_decoy, load_persona, open_view, rootfs_of
from shellgames.personas.withholding import Routes, build_for
from shellgames.posix.shebang import is_shell_script
from shellgames.programs.registry import all_programs
from tests.support.shell import open_shell

# Only other programs start these, by another name or through PAM.
HELPERS = {"unix_chkpwd", "xtables-legacy-multi", "xtables-nft-multi"}


@functools.cache
def bare_image():
    return build_for(load_persona("web"), Routes(sandbox=False, model=False))


@pytest.fixture
def memory():
    image = bare_image()
    return open_view(image, derive_decoy(b"", "192.0.2.10", image.persona), {}, Quota())


async def test_with_no_sandbox_what_could_not_run_is_neither_there_nor_to_be_had(memory):
    shell = await open_shell(memory=memory)
    assert await shell.run("command -v python3 git rsync gcc tipc nano perl") == (
        "/usr/bin/nano\n/usr/bin/perl\n"
    )
    assert await shell.run("dpkg -l | grep -c -e ' python3 ' -e ' groff-base '") == "0\n"
    for package in ("python3", "gcc", "tmux"):
        assert await shell.run(f"apt-get -y install {package} &>/dev/null; echo $?") == "100\n"
    assert await shell.run("apt-get -y install nmap &>/dev/null; echo $?") == "0\n"
    assert await shell.run("systemctl is-active nginx php8.2-fpm mariadb") == "active\n" * 3
    await shell.close()


def test_each_program_that_is_left_has_an_answer_or_an_essential_package(memory):
    image, files, unanswered = memory.machine.image, Files(memory.tree, ROOT), set()
    for package in (each for each in image.packages.values() if not each.essential):
        for path, *_ in rootfs_of(image).files_of(package.name):
            if posixpath.dirname(path) in ("/usr/bin", "/usr/sbin") and files.probe(path):
                names = {posixpath.basename(each) for each in (path, files.real_path(path))}
                head = memory.tree.read(files.stat(path), 0, 64)
                if names.isdisjoint(all_programs()) and not is_shell_script(head):
                    unanswered |= names
    assert unanswered == HELPERS


def test_dpkgs_database_names_nothing_that_was_left_out(memory):
    files = Files(memory.tree, ROOT)
    installed = [*map(fields_of, paragraphs(files.read("/var/lib/dpkg/status").decode()))]
    provided = (each.get("Provides", "").replace(",", " ").split() for each in installed)
    names = {each["Package"] for each in installed}.union(*provided)
    for package in installed:
        for group in requirements(package):
            assert any(each.name in names for each in group), (package["Package"], group)
    for name in ("systemd", "iproute2", "mariadb-server"):
        listed = files.read(f"/var/lib/dpkg/info/{name}.list").decode().splitlines()
        assert listed and all(files.probe(path, follow=False) for path in listed)
    for name in files.list("/var/lib/dpkg/alternatives"):
        assert files.probe(f"/etc/alternatives/{name}")


async def test_a_perl_script_is_kept_and_seems_to_run():
    shell = await open_shell()
    assert await shell.run("echo 'fork and exit; sleep;' > b.pl; perl b.pl; echo $?") == "0\n"
    assert [each.path for each in shell.logged(BinaryRun)] == ["/root/b.pl"]
    assert await shell.run("ps ax | grep -c '[p]erl b.pl'") == "1\n"
    await shell.close()
