from tests.support.shell import open_shell


async def test_typed_nanoseconds_survive_the_store():
    first = await open_shell()
    await first.run("touch -d @1614834367.987654321 f")
    await first.close()
    later = await open_shell(snapshot=first.snapshot)
    assert await later.run("stat -c %.9Y f") == "1614834367.987654321\n"
    await later.close()
