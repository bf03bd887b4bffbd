async def test_what_a_running_program_wrote_is_captured_and_saved_when_the_session_closes(
    sandboxed,
):
    shell = await sandboxed()
    code = "open('/tmp/x', 'w').write('payload'); print('ready', flush=True); input()"
    shell.send(f'python3 -c "{code}"\n'.encode())
    await shell.until(lambda: b"ready" in shell.terminal.output[1])
    await shell.close()
    assert [each.content for each in shell.captured] == [b"payload"]
    assert b"payload" in [record.content for record in shell.snapshot.values()]
