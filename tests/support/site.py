"""What the tests of a site share."""

import asyncssh

AS_DEPLOY = {"user": "deploy"}


async def shown(farm, command, **login):
    """Return all that `ssh host COMMAND` prints."""
    result = await farm.run(f"exec 2>&1; {command}", **login)
    return result.stdout.replace("\r\n", "\n")


def member(farm, role):
    return next(each for each in farm.sessions.directory.site.members if each.role == role)


async def stolen_key(farm, **login):
    return asyncssh.import_private_key(await shown(farm, "cat ~deploy/.ssh/id_ed25519", **login))
