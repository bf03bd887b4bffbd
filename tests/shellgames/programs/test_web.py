"""The shipped shop, as its web server shows it. nginx's own ways are in test_databases.py."""

import pytest

from shellgames.events import BaitUsed, WebRequest
from tests.support.shell import open_shell


@pytest.fixture
async def web():
    shell = await open_shell()
    yield shell
    await shell.close()


@pytest.mark.parametrize(
    ("path", "status"),
    [
        *((path, 200) for path in ("/", "/cart", "/login", "/health", "/product?id=3")),
        *(("/assets/site.css", 200), ("/admin/", 302), ("/checkout", 302), ("/admin", 301)),
        *(("/product?id=0", 404), ("/wp-login.php", 404), ("/.env", 403)),
    ],
)
async def test_pages(web, path, status):
    page = await web.run(f"curl -si 'localhost{path}'")
    assert page.startswith(f"HTTP/1.1 {status} ")
    assert "Server: nginx\n" in page
    assert "<?" not in page
    assert f'"GET {path} HTTP/1.1" {status} ' in await web.run("tail /var/log/nginx/access.log")
    assert web.logged(WebRequest) == [WebRequest("GET", path, status)]
    assert not web.logged(BaitUsed)


async def test_the_site_shows_the_database_and_its_own_files(web):
    await web.run(
        """mysql shop -e "update products set name = '<Owned>', stock = 1 where id = 1" """
    )
    await web.run("echo Defaced >> /var/www/shop/templates/footer.php")
    page = await web.run("curl -s localhost")
    assert "&lt;Owned&gt;" in page
    assert page.count("<li>") > 30
    assert page.endswith("</html>\nDefaced\n")


async def test_a_page_needs_the_password_in_env(web):
    await web.run("sed -i 's/^DB_USER=.*/DB_USER=root/' /var/www/shop/.env")
    assert await web.run("curl -so /dev/null -w '%{http_code}' localhost") == "500"


@pytest.mark.parametrize(
    "code",
    [
        "require __DIR__ . '/x.php';",
        "$a = 'eval($a);'; eval($a);",
        "$a = 'aaaaaaaa';" + "$a = $a . $a;" * 40,
        "echo " + "(" * 9000,
    ],
    ids=["includes", "evaluates", "doubles", "nests"],
)
async def test_a_script_without_end_fails_as_a_page(web, code):
    await web.execute("cat > /var/www/shop/public/x.php", f"<?php {code}".encode())
    assert await web.run("curl -so /dev/null -w '%{http_code}' localhost/x.php") == "500"
