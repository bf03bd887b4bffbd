import asyncio
import hashlib
import io
import random
import shutil
import stat

import asyncssh
import paramiko
import pytest
from asyncssh.packet import String, UInt32

from shellgames.kernel.limits import Limits
from tests.support.farm import PASSWORD
from tests.support.gateway import local_farm

CONTENT = random.Random(1).randbytes(700_000)
DIGEST = hashlib.sha256(CONTENT).hexdigest()
needs_ssh = pytest.mark.skipif(not shutil.which("scp"), reason="needs OpenSSH's clients")


@needs_ssh
@pytest.mark.parametrize("flags", ["-rp", "-rpO"], ids=["over SFTP", "classic"])
async def test_scp_copies_a_tree_up_and_down(decoy, tmp_path, flags):
    (tmp_path / "kit/sub").mkdir(parents=True)
    (tmp_path / "kit/sub/a tool").write_bytes(CONTENT)
    (tmp_path / "kit/sub/a tool").chmod(0o755)
    (tmp_path / "kit/empty").touch()
    assert await decoy.openssh("scp", flags, tmp_path / "kit", "decoy:/tmp") == (0, b"", b"")
    assert (await decoy.run("sha256sum </tmp/kit/sub/a*")).stdout == f"{DIGEST}  -\n"
    assert await decoy.openssh("scp", flags, "decoy:/tmp/kit", tmp_path / "back") == (0, b"", b"")
    sent, back = (tmp_path / name / "sub/a tool" for name in ("kit", "back"))
    assert back.read_bytes() == CONTENT
    assert (back.stat().st_mode, back.stat().st_mtime) == (0o100755, int(sent.stat().st_mtime))
    await decoy.event("cowrie.session.closed", 3)
    uploads = {each["filename"]: each for each in decoy.events("cowrie.session.file_upload")}
    kept = decoy.data_dir / uploads["a tool"]["outfile"]
    assert (kept.name, kept.read_bytes(), kept.stat().st_mode) == (DIGEST, CONTENT, 0o100600)
    assert not decoy.events("cowrie.session.file_download")


@pytest.mark.parametrize(
    ("command", "sent", "answer"),
    [
        ("scp -t /tmp", b"C0644 1 ../a\n", b"\0\1scp: error: unexpected filename: ../a\n"),
        ("scp -t /tmp", b"junk\n", b"\0\1scp: junk\n"),
        ("scp -t /tmp", b"C09 5 a\nx", b"\0\1scp: protocol error: bad mode\n"),
        ("scp -t /tmp", b"C0644 5 a\nx", b"\0\0\1scp: Broken pipe\n"),
        ("scp -t a b", b"\n", b"\1scp: ambiguous target\n"),
        ("scp -d -t /etc/passwd", b"\n", b"\1scp: /etc/passwd: Not a directory\n"),
        (
            "scp -f /nope /etc",
            b"\0\0\0",
            b"\1scp: /nope: No such file or directory\n\1scp: /etc: not a regular file\n",
        ),
    ],
)
async def test_classic_scp_complains_as_the_real_one(decoy, command, sent, answer):
    async with decoy.connect() as connection:
        result = await connection.run(command, input=sent, encoding=None)
    assert (result.stdout, result.exit_status) == (answer, 1)


@needs_ssh
async def test_openssh_sftp_can_use_its_commands(decoy, tmp_path):
    (tmp_path / "f").write_bytes(CONTENT)
    commands = f"""mkdir d
        cd d
        put {tmp_path}/f
        cp f g
        rename g h
        ln -s h l
        ln h i
        chmod 600 i
        rm f
        get l {tmp_path}/back
        df
        ls -l
    """
    status, output, errors = await decoy.openssh("sftp", "-b-", "decoy", input=commands.encode())
    assert (status, errors) == (0, b"")
    listed = [line.split() for line in output.decode().split("ls -l\n")[1].splitlines()[:3]]
    assert [(row[0], row[2], row[4], row[-1]) for row in listed] == [
        ("-rw-------", "root", "700000", "h"),
        ("-rw-------", "root", "700000", "i"),
        ("lrwxrwxrwx", "root", "1", "l"),
    ]
    assert (tmp_path / "back").read_bytes() == CONTENT


async def test_paramiko_uploads_twice_and_the_file_is_kept_once(decoy):
    def visit():
        with paramiko.Transport(("127.0.0.1", decoy.port)) as transport:
            transport.connect(username="deploy", password=PASSWORD)
            sftp, back = transport.open_sftp_client(), io.BytesIO()
            sftp.putfo(io.BytesIO(CONTENT), "one")
            sftp.putfo(io.BytesIO(CONTENT), "two")
            sftp.getfo("two", back)
            assert back.getvalue() == CONTENT
            assert {"one", "two"} <= set(sftp.listdir())
            assert stat.S_ISLNK(sftp.lstat("/bin").st_mode)
            with pytest.raises(PermissionError):
                sftp.open("/etc/shadow")

    await asyncio.to_thread(visit)
    await decoy.event("cowrie.session.closed")
    uploads = decoy.events("cowrie.session.file_upload")
    assert [(each["destfile"], each["duplicate"]) for each in uploads] == [
        ("/home/deploy/one", False),
        ("/home/deploy/two", True),
    ]
    assert [path.name for path in decoy.data_dir.glob("captures/*")] == [DIGEST]


async def test_sftp_never_reaches_the_hosts_files(decoy, tmp_path):
    (tmp_path / "private").write_text("the operator's")
    async with decoy.connect() as connection, connection.start_sftp_client() as sftp:
        await sftp.symlink(f"../../..{tmp_path}/private", "link")
        for path in (f"{tmp_path}/private", f"../../..{tmp_path}/private", "link"):
            with pytest.raises(asyncssh.SFTPNoSuchFile):
                await sftp.open(path)
        await sftp.makedirs(str(tmp_path / "made"))
    assert not (tmp_path / "made").exists()


async def test_an_upload_that_breaks_off_is_kept(decoy):
    async with decoy.connect() as connection:
        sftp = await connection.start_sftp_client()
        await (await sftp.open("half", "wb")).write(CONTENT)
        connection.abort()
    assert (await decoy.event("cowrie.session.file_upload"))["shasum"] == DIGEST


async def test_uploads_stop_at_the_views_quota_and_captures_at_theirs(tmp_path, caplog):
    async with local_farm(tmp_path, limits=Limits(disk_mb=1), captures_mb=0.5) as farm:
        async with farm.connect() as connection, connection.start_sftp_client() as sftp:
            file = await sftp.open("fits", "wb")
            await file.write(CONTENT)
            await file.write(CONTENT[::-1])
            for refused in (file.write(CONTENT, 1 << 60), file.close()):
                with pytest.raises(asyncssh.SFTPFailure):
                    await refused
        upload = await farm.event("cowrie.session.file_upload")
        assert (upload["outfile"], upload["size"]) == ("", 2 * len(CONTENT))
    assert not [*tmp_path.glob("captures/*")]
    assert "captures_mb" in caplog.text


@pytest.mark.parametrize("message", [UInt32(1 << 30), String(b"\3\0\0\0\1\0\0\1\0"), String(b"")])
async def test_a_malformed_sftp_message_ends_the_channel(decoy, message):
    async with decoy.connect() as connection:
        writer, reader, _ = await connection.open_session(subsystem="sftp", encoding=None)
        writer.write(String(b"\1" + UInt32(3)) + message)
        greeting = await reader.read()
    assert (len(greeting), greeting.count(b"@openssh.com")) == (322, 9)  # as the real one's


async def test_sftp_works_when_its_server_is_named_as_a_command(decoy):
    server = ("-s", "/usr/lib/openssh/sftp-server")
    status, output, _ = await decoy.openssh("sftp", *server, "decoy", input=b"pwd\n")
    assert (status, output.splitlines()[-1]) == (0, b"Remote working directory: /root")


@pytest.mark.parametrize("flags", ["-q", "-qO"])
async def test_a_file_that_leaves_is_logged_once(decoy, tmp_path, flags):
    await decoy.openssh("scp", flags, "decoy:.my.cnf", tmp_path)
    for eventid in ("shellgames.file.taken", "shellgames.bait.read"):
        assert [each["path"] for each in decoy.events(eventid)] == ["/root/.my.cnf"]
