from pathlib import Path

from shellgames.addresses import parse_address
from ssh_gateway.downloads.destinations import is_public
from tests.support.namespaces import run_isolated

NOT_PUBLIC = """
    0.0.0.0 0.1.2.3 10.0.0.1 100.64.0.1 127.0.0.1 169.254.169.254 168.63.129.16 172.16.0.1
    192.0.0.192 192.0.2.1 192.88.99.1 192.168.1.1 198.18.0.1 224.0.0.1 240.0.0.1 255.255.255.255
    :: ::1 ::10.0.0.1 ::ffff:10.0.0.1 64:ff9b::a00:1 2001::1 2001:db8::1 2002:a00:1:: 3fff::1
    fd00:ec2::254 fe80::1%lo fec0::1 ff0e::1
"""


def test_only_public_unicast_addresses_are_public():
    assert [each for each in NOT_PUBLIC.split() if is_public(parse_address(each))] == []
    assert all(is_public(parse_address(a)) for a in ("11.0.0.1", "::ffff:11.0.0.1", "2a00::1"))


def test_in_a_closed_network():
    run_isolated(Path(__file__).with_name("isolated.py"), "openssl")
