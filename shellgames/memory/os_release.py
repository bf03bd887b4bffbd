"""The file in which a distribution names itself."""

import re

_LINE = re.compile(r"""^([A-Z_]+)=(["']?)(.{0,200}?)\2\r?$""", re.MULTILINE)


def os_release(text: str) -> dict[str, str]:
    return {name: value for name, _, value in _LINE.findall(text)}
