from shellgames.events import BinaryRun
from shellgames.memory.tree import Quota
from shellgames.personas import derive_decoy, load_persona, open_view
from shellgames.personas.withholding import Routes, build_for
from tests.support.shell import open_shell


async def test_with_no_sandbox_what_could_not_run_is_neither_there_nor_to_be_had():
    image = build_for(load_persona("web"), Routes(sandbox=False, model=False))
    memory = open_view(image, derive_decoy(b"", "192.0.2.10", image.persona), {}, Quota())
    shell = await open_shell(memory=memory)
    assert await shell.run("command -v python3 git rsync gcc nano perl") == (
        "/usr/bin/nano\n/usr/bin/perl\n"
    )
    assert await shell.run("dpkg -l | grep -c ' python3 '") == "0\n"
    for package in ("python3", "gcc", "tmux"):
        assert await shell.run(f"apt-get -y install {package} &>/dev/null; echo $?") == "100\n"
    assert await shell.run("apt-get -y install nmap &>/dev/null; echo $?") == "0\n"
    assert await shell.run("systemctl is-active nginx php8.2-fpm mariadb") == "active\n" * 3
    await shell.close()


async def test_a_perl_script_is_kept_and_seems_to_run():
    shell = await open_shell()
    assert await shell.run("echo 'fork and exit; sleep;' > b.pl; perl b.pl; echo $?") == "0\n"
    assert [each.path for each in shell.logged(BinaryRun)] == ["/root/b.pl"]
    assert await shell.run("ps ax | grep -c '[p]erl b.pl'") == "1\n"
    await shell.close()
