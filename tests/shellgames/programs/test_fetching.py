import pytest

from shellgames.events import DownloadFailed
from tests.support.shell import open_shell


@pytest.mark.parametrize(
    ("line", "url"),
    [
        ("curl -s --socks5 127.0.0.1:9050 http://203.0.113.9/a", "http://203.0.113.9/a"),
        ("http_proxy=127.0.0.1:3128 wget -q http://203.0.113.9/a", "http://203.0.113.9/a"),
        ("curl -s gopher://203.0.113.9/a", "gopher://203.0.113.9/a"),
    ],
)
async def test_a_url_that_cannot_be_reached_is_logged_and_not_downloaded(line, url):
    asked = []

    async def fetch(wanted):
        asked.append(wanted)
        return b"payload"

    shell = await open_shell(fetch=fetch)
    assert await shell.run(f"{line} || echo failed") == "failed\n"
    assert [each.url for each in shell.logged(DownloadFailed)] == [url]
    assert asked == []
    await shell.close()
