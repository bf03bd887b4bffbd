"""Our openssl, beside the real one of the machine that runs the tests."""

import shutil
import subprocess

import pytest

pytestmark = pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl")
TEXT = b"a line that is longer than one block of the cipher\n"


def real(line, stdin=b""):
    words = ["openssl", *line.split()]
    return subprocess.run(words, input=stdin, capture_output=True, check=True).stdout


@pytest.mark.parametrize(
    "line",
    ["sha256 -r", "dgst -md5 -hmac k -binary", "base64", "passwd -6 -salt abc -stdin"],
)
async def test_digests_and_hashes_are_the_same(shell, line):
    assert (await shell.execute(f"openssl {line}", TEXT)).stdout == real(line, TEXT)


@pytest.mark.parametrize("options", ["-aes-256-cbc -pbkdf2 -k x -a", "-aes-128-ctr -pass pass:x"])
async def test_each_decrypts_what_the_other_encrypted(shell, options):
    ours = await shell.execute(f"openssl enc {options}", TEXT)
    assert real(f"enc -d {options}", ours.stdout) == TEXT
    theirs = real(f"enc {options}", TEXT)
    assert (await shell.execute(f"openssl enc -d {options}", theirs)).stdout == TEXT


async def test_a_new_certificate_reads_the_same_to_both(shell):
    line = "req -x509 -newkey ed25519 -nodes -keyout k -subj /O=b/CN=a -addext subjectAltName=DNS:a"
    made = (await shell.execute(f"openssl {line}")).stdout
    line = "x509 -noout -dates -serial -hash -sha256 -fingerprint -pubkey -ext subjectAltName"
    ours = (await shell.execute(f"openssl {line}", made)).stdout
    assert ours.lower().split() == real(line, made).lower().split()
