import asyncio
import random
import socket

import asyncssh
import pytest

from tests.support.farm import free_port


async def test_a_command_has_binary_input_its_own_stderr_and_a_status(decoy):
    data = random.Random(1).randbytes(5 << 20)
    async with decoy.connect() as connection:
        result = await connection.run("cat; echo oops >&2; exit 3", input=data, encoding=None)
    assert (result.stdout == data, result.stderr, result.exit_status) == (True, b"oops\n", 3)
    assert decoy.events("shellgames.command.output")[0]["size"] == len(data) + 5


async def test_a_command_may_hold_any_bytes(decoy):
    async with decoy.connect() as connection:
        assert (await connection.run(b"echo \xff\xfe", encoding=None)).stdout == b"\xff\xfe\n"
    assert decoy.events("cowrie.command.input")[0]["input"] == "echo \\xff\\xfe"


async def test_a_fatal_signal_is_reported_as_one(decoy):
    assert (await decoy.run("kill -9 $$")).exit_signal == ("KILL", False, "", "")


async def test_a_script_for_a_shell_without_a_terminal_is_logged_by_line(decoy):
    assert (await decoy.run(None, input="echo a\n\necho b")).stdout.endswith("a\nb\n")
    assert [each["input"] for each in decoy.events("cowrie.command.input")] == ["echo a", "echo b"]


async def test_every_variable_is_logged_and_only_locale_ones_are_set(decoy):
    async with decoy.connect() as connection:
        result = await connection.run("echo $LC_TIME:$OTHER", env={"LC_TIME": "C", "OTHER": "x"})
    assert result.stdout == "C:\n"
    assert {each["name"] for each in decoy.events("cowrie.client.var")} == {"LC_TIME", "OTHER"}


async def test_a_forward_is_logged_and_never_connected(decoy):
    reached = []
    async with await asyncio.start_server(lambda *ends: reached.append(ends), "127.0.0.1") as own:
        port = own.sockets[0].getsockname()[1]
        async with decoy.connect() as connection:
            with pytest.raises(asyncssh.ChannelOpenError, match="Connection refused"):
                await connection.open_connection("127.0.0.1", port)
            _, writer = await connection.open_connection("outside.invalid", port)
            writer.write(b"GET / HTTP/1.0\r\n" + bytes(10_000))
            data = await decoy.event("cowrie.direct-tcpip.data")
    assert (data["dst_port"], data["data"][:5], len(data["data"])) == (port, "GET /", 4096)
    capture = await decoy.event("cowrie.session.file_download")
    assert (capture["destfile"], capture["size"]) == (f"/dev/tcp/outside.invalid/{port}", 10_016)
    assert decoy.events("cowrie.direct-tcpip.request")[0]["dst_port"] == port
    assert not reached


async def test_nothing_listens_or_connects_on_the_host_for_a_visitor(decoy, tmp_path):
    async with decoy.connect() as connection:
        port = free_port()
        await connection.start_server(lambda *origin: None, "127.0.0.1", port)
        socket.create_server(("127.0.0.1", port)).close()  # fails if the gateway took the port
        with pytest.raises(asyncssh.ChannelListenError):
            await connection.start_unix_server(lambda: None, str(tmp_path / "socket"))
        with pytest.raises(asyncssh.ChannelOpenError, match="open failed"):
            await connection.open_unix_connection(str(tmp_path / "socket"))
    asked = [each["address"] for each in decoy.events("shellgames.forward.listen")]
    assert asked == [f"127.0.0.1:{port}", str(tmp_path / "socket")]


async def test_an_ordinary_user_may_listen_on_high_ports_only(decoy):
    async with decoy.connect("deploy") as connection:
        assert (await connection.start_server(lambda *_: None, "127.0.0.1", 0)).get_port() > 1024
        with pytest.raises(asyncssh.ChannelListenError):
            await connection.start_server(lambda *_: None, "127.0.0.1", 80)


async def test_a_shell_without_a_terminal_shows_the_motd_but_no_last_login(decoy):
    motd = (await decoy.run("cat /run/motd.dynamic /etc/motd")).stdout
    assert motd
    assert (await decoy.run(None, input="echo a")).stdout == f"{motd}a\n"


@pytest.mark.parametrize("interpreter", ["sh", "perl", "python3 -"])
async def test_a_script_on_stdin_is_kept_whole_even_if_it_comes_late(decoy, interpreter):
    script = "# padding\n" * 5000
    async with decoy.connect() as connection:
        process = await connection.create_process(interpreter)
        await asyncio.sleep(0.2)
        await process.communicate(script)
    saved = await decoy.event("cowrie.session.file_download")
    assert saved["destfile"] == "/dev/stdin"
    assert (decoy.data_dir / saved["outfile"]).read_text() == script


async def test_a_connection_has_ten_sessions_at_most(decoy):
    async with decoy.connect() as connection:
        for _ in range(10):
            await connection.create_process("cat")
        with pytest.raises(asyncssh.ChannelOpenError, match="open failed"):
            await connection.create_process("cat")


async def test_output_that_nobody_reads_stops_the_program(decoy):
    async with decoy.connect() as connection:
        # A window that SSH's own flow control never fills, and a socket that is not read.
        process = await connection.create_process("cat /dev/zero", window=(1 << 32) - 1)
        await process.stdout.read(1)
        connection._transport.pause_reading()
        await asyncio.sleep(1)
        assert (await decoy.run("echo served", source="127.0.0.2")).stdout == "served\n"
        connection.abort()
    assert (await decoy.event("shellgames.command.output", 2))["size"] < 32 << 20


async def test_input_sent_just_before_hanging_up_still_reaches_its_command(decoy):
    async with decoy.connect() as connection:
        channel, _ = await connection.create_session(asyncssh.SSHClientSession, "sleep .2; cat >f")
        channel.write("payload")
        channel.close()
        await channel.wait_closed()
    saved = await decoy.event("cowrie.session.file_download")
    assert (decoy.data_dir / saved["outfile"]).read_text() == "payload"


async def test_lines_typed_ahead_of_hanging_up_are_logged(decoy):
    async with decoy.terminal() as terminal:
        terminal.process.stdin.write(b"sleep 100\rwget example.invalid/x\r")
        await decoy.event("cowrie.command.input")
    unread = await decoy.event("cowrie.session.input")
    assert (unread["realm"], unread["input"]) == ("unread", "wget example.invalid/x\r")
