"""Machines other than the usual Debian, and a persona's own files about the system."""

import struct

import pytest

from shellgames.errors import OperatorError
from shellgames.personas import build_image, load_persona, rootfs_of
from tests.support.shell import image_of, open_shell

CPUINFO = "processor\t: 0\nmodel name\t: Own CPU\n"


def static_program(machine, bits):
    """Return an ELF file with one segment."""
    word, sizes = ("Q", (64, 56)) if bits == 64 else ("I", (52, 32))
    start = b"\x7fELF" + bytes([bits // 32, 1, 1]) + bytes(9)
    header = struct.pack(f"<HHI3{word}I6H", 2, machine, 1, 0, sizes[0], 0, 0, *sizes, 1, 0, 0, 0)
    return start + header + b"\x01".ljust(200, b"\0")


@pytest.fixture
async def device():
    shell = await open_shell(persona="device")
    yield shell
    await shell.close()


async def test_the_device_is_arm_wherever_a_bot_looks(device):
    assert device.prompt == "~ # "
    assert "built-in shell (ash)" in device.banner
    assert await device.run("uname -m; grep -c ARMv7 /proc/cpuinfo") == "armv7l\n2\n"
    header = (await device.execute("cat /bin/echo")).stdout[:20]
    assert (header[:5], header[18]) == (b"\x7fELF\x01", 40)
    assert await device.run("/bin/busybox ECCHI") == "ECCHI: applet not found\n"
    assert "Usage: ls [" in await device.run("ls --help")
    for name in ("bash", "dpkg", "apt", "systemctl"):
        assert await device.run(name) == f"-sh: {name}: not found\n"
    assert "systemd" not in await device.run("ps; find /etc /run /usr /var")


@pytest.mark.parametrize(
    ("machine", "bits", "runs"), [(40, 32, True), (62, 64, False), (3, 32, False)]
)
async def test_only_arm_uploads_seem_to_run_on_the_device(device, machine, bits, runs):
    command = "cat > /tmp/bot; chmod +x /tmp/bot; /tmp/bot"
    result = await device.execute(command, static_program(machine, bits))
    assert (result.status == 0) is runs
    assert ("/tmp/bot" in await device.run("ps")) is runs


async def test_a_login_that_the_device_lacks_gets_an_account():
    shell = await open_shell("pi", persona="device")
    assert await shell.run("whoami; echo $SHELL") == "pi\n/bin/sh\n"
    await shell.close()


def persona_with(tmp_path, text):
    (tmp_path / "p.toml").write_text(f'version = 1\nname = "p"\n{text}')
    return tmp_path / "p.toml"


async def test_a_personas_own_system_files_are_believed_everywhere(tmp_path):
    rootfs = rootfs_of(image_of("web"))
    ls = next(rootfs.read(each.digest) for each in rootfs.entries() if each.path == "/usr/bin/ls")
    (tmp_path / "ls").write_bytes(ls.replace(b"GNU coreutils", b"Own coreutils"))
    (tmp_path / "passwd").write_bytes(b"ann:x:1500:1500:Ann:/home/ann:/bin/bash\r\n\r\n")
    text = f"""
        hardware.cpus = 1
        system.kernel = "5.4.0-9"
        [files]
        "/proc/cpuinfo".text = '''{CPUINFO}'''
        "/etc/os-release".text = 'ID=ubuntu'
        "/etc/passwd".source = "passwd"
        "/bin/ls" = {{ source = "ls", mode = "755" }}
    """
    shell = await open_shell(persona=persona_with(tmp_path, text))
    assert (await shell.execute("cat /proc/cpuinfo")).stdout.decode() == CPUINFO
    assert "Own CPU" in await shell.run("lscpu")
    assert await shell.run("lsb_release -si 2>&-; uname -r") == "Ubuntu\n5.4.0-9\n"
    assert await shell.run("id -gn ann; grep -c ^ann: /etc/shadow") == "ann\n1\n"
    assert await shell.run("ls /home; cp /bin/ls /tmp/l; /tmp/l /home") == "ann\nann\n"
    await shell.close()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('files."/proc/1/cmdline".text = "a"', "is computed"),
        ('files."/sys/class/dmi/id/sys_vendor".text = "a"', "is computed"),
        (f"files.\"/proc/cpuinfo\".text = '''{CPUINFO}'''", "hardware.cpus = 1"),
        ('files."/etc/passwd".text = "ann:x"', "line 1 of /etc/passwd"),
        ('hardware.cpu = "cortex-a7"', "no cortex-a7 is amd64"),
        ('system.architecture = "armhf"', "set bare"),
        (f'system.image = "{"0" * 32}"', "import it again"),
    ],
)
def test_what_could_not_be_believed_is_refused(tmp_path, text, cause):
    with pytest.raises(OperatorError, match=cause):
        build_image(load_persona(persona_with(tmp_path, text)))


async def test_the_devices_shell_answers_as_busybox_1_35_did(device):
    recorded = {
        "./nope": "ash: ./nope: not found\n",
        "cd /nope": "ash: cd: can't cd to /nope: No such file or directory\n",
        "echo x > /nope/a": "ash: can't create /nope/a: nonexistent directory\n",
        "source /nope": "ash: source: can't open '/nope': No such file or directory\n",
        r"echo -e 'a\x41'; echo 'a\nb'": "aA\na\\nb\n",
        r"x=abcd; echo ${x:1:2} ${x/b/X} $'a\tb' {a,b}": "bc aXcd a\tb {a,b}\n",
        "a=(1 2)": 'ash: syntax error: unexpected "("\n',
        "cat <<< a": "ash: syntax error: unexpected redirection\n",
        "echo $((1/0))": "ash: divide by zero\n",
        "function f { echo f; }; f; f &>/dev/null": "f\n",
    }
    await device.run("ash")
    assert {line: await device.run(line) for line in recorded} == recorded
