"""How a machine's SSH programs name themselves."""

from shellgames.memory.image import Image

USUAL = "OpenSSH_9.2p1"  # where neither the persona nor a package says more


def server_release(image: Image) -> str:
    """Return the banner after `SSH-2.0-`."""
    if image.persona.ssh.banner:
        return image.persona.ssh.banner
    if "openssh-server" not in image.packages and (dropbear := image.packages.get("dropbear-bin")):
        return f"dropbear_{dropbear.version.partition('-')[0]}"
    return openssh_release(image)


def openssh_release(image: Image) -> str:
    """Return the version as OpenSSH gives it, such as `OpenSSH_9.2p1 Debian-2+deb12u7`."""
    package = image.packages.get("openssh-server") or image.packages.get("openssh-client")
    if package is None:
        return USUAL
    upstream, _, revision = package.version.rpartition(":")[2].partition("-")
    upstream = upstream.replace("10.0p1", "10.0p2")  # that release misnamed itself
    return f"OpenSSH_{upstream} {'Ubuntu' if 'ubuntu' in revision else 'Debian'}-{revision}"
