"""Comparing a decoy with the real files and programs of its image."""

import posixpath
import re

from evaluation.audit.probes import NOT_DEBIAN
from evaluation.audit.tells import Check, Report
from evaluation.audit.visitor import NotJudged, Visitor, quoted
from shellgames.memory.image import Image
from shellgames.memory.persona import Persona
from shellgames.personas import rootfs_of
from shellgames.personas.filler import is_text
from shellgames.personas.withholding import Routes
from shellgames.posix.shebang import SHEBANG_BYTES, is_shell_script
from shellgames.posix.text import decode
from shellgames.programs.registry import all_programs

COMPARED = """
bash ls cat grep sed tar ps ssh curl wget apt dpkg systemctl python3 perl php git nginx mysql psql
"""
PATHS_AT_ONCE = 12  # so that the line stays short
PROGRAM_DIRECTORIES = ("/usr/bin", "/usr/sbin")
NEEDS_A_REAL_FILE = "Give each a `text` or a `source` instead of a `size`."

RECORDINGS = Check(
    name="recordings",
    likelihood="possible",
    problem="Programs describe themselves otherwise than the image's real ones.",
    remedy="Remove them from the persona's `files`. A farm needs a restart to use a new image.",
)
FILLER_TEXT = Check(
    name="filler",
    likelihood="likely",
    problem="Text files hold filler, which one look recognises.",
    remedy=NEEDS_A_REAL_FILE,
)
FILLER_DATA = Check(
    name="made-up-data",
    likelihood="unlikely",
    problem="Binary files have the right first bytes, and nothing that a program could load.",
    remedy=NEEDS_A_REAL_FILE,
)
PACKAGES = Check(
    name="packages",
    likelihood="possible",
    problem="Files of packages are changed or missing, as dpkg's checksums show.",
    remedy="Remove them from the persona's `files`, and put your own under /usr/local or /opt.",
)
UNANSWERED = Check(
    name="unanswered",
    likelihood="unlikely",
    problem="Rarer programs give their help and version, and do nothing else.",
    remedy="Give the farm a sandbox or a model.",
)


async def compare_with_image(
    persona: Persona, image: Image, routes: Routes, visitor: Visitor, report: Report
) -> None:
    if not image.rootfs:
        for check in (RECORDINGS, FILLER_TEXT, FILLER_DATA, PACKAGES, UNANSWERED):
            report.skipped[check.name] = "the persona has no image"
        return
    made_up = [
        each.listed.origin for each in image.inodes.values() if each.listed and each.is_made_up
    ]
    # A model writes a text file when it is first read.
    report.add(FILLER_TEXT, [] if routes.model else [*filter(is_text, made_up)])
    report.add(RECORDINGS, await _unlike_recordings(image, visitor, report))
    if persona.system.is_debian:
        report.add(PACKAGES, await _changed_files(persona, visitor))
    else:
        report.skipped[PACKAGES.name] = NOT_DEBIAN
    report.add(FILLER_DATA, [path for path in made_up if not is_text(path)])
    report.add(UNANSWERED, [] if routes.sandbox or routes.model else _unanswered(image))


async def _unlike_recordings(image: Image, visitor: Visitor, report: Report) -> list[str]:
    rootfs, evidence = rootfs_of(image), []
    for name in COMPARED.split():
        program = rootfs.program(name)
        option = {"ssh": "-V", "nginx": "-v"}.get(name, "--version")
        if not (program and (real := program.run([option]))):
            continue
        try:
            reply = await visitor.run(f"{name} {option}")
        except NotJudged as reason:
            report.skipped[f"{name} {option}"] = str(reason)
            continue
        expected = decode(real.stderr + real.stdout).replace(program.path, name)
        if reply.status != 127 and reply.output.split() != expected.split():  # 127: not installed
            said, first = "".join(reply.lines[:1]), expected.strip().partition("\n")[0]
            evidence.append(f"`{name} {option}` says {said!r}, and the real one {first!r}")
    return evidence


async def _changed_files(persona: Persona, visitor: Visitor) -> list[str]:
    """Only what the persona names can differ, and checking every file takes minutes."""
    patterns = [
        # dpkg may know /usr/bin/ls as /bin/ls.
        re.sub(r"([][.*+?^$(){}|\\])", r"\\\1", path[1:].removeprefix("usr/"))
        + ("(/|$)" if file.absent else "$")
        for path, file in persona.files.items()
        if path.startswith(("/usr/", "/bin/", "/sbin/", "/lib", "/boot/"))
    ]
    evidence = []
    for start in range(0, len(patterns), PATHS_AT_ONCE):
        pattern = quoted(f"  (usr/)?({'|'.join(patterns[start : start + PATHS_AT_ONCE])})")
        listed = f"cat /var/lib/dpkg/info/*.md5sums | grep -E {pattern}"
        reply = await visitor.run(f"cd /; {listed} | md5sum -c --quiet 2>/dev/null")
        evidence += [f"/{line}" for line in reply.lines]
    return evidence


def _unanswered(image: Image) -> list[str]:
    rootfs = rootfs_of(image)
    return sorted(
        name
        for inode in image.inodes.values()
        if (file := inode.listed) and posixpath.dirname(file.origin) in PROGRAM_DIRECTORIES
        if file.digest and (name := posixpath.basename(file.origin)) not in all_programs()
        if not is_shell_script(rootfs.read(file.digest, 0, SHEBANG_BYTES))
    )
