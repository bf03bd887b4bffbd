"""What apt and apt-cache tell of packages."""

from collections.abc import Awaitable, Callable, Iterator, Mapping

from shellgames.images.control import fields_of, relations
from shellgames.images.rootfs import PackageIndex
from shellgames.memory.packages import Package, with_dependencies
from shellgames.personas import rootfs_of
from shellgames.personas.dpkg_records import DPKG_STATUS, not_requiring, status_paragraph
from shellgames.personas.packages import on_offer
from shellgames.posix.globbing import has_magic, matches
from shellgames.posix.patterns import PatternError, Syntax, compile_pattern
from shellgames.programs.call import Call
from shellgames.programs.packages import index, marks
from shellgames.programs.packages.apt_output import AptError, size_text, source_text, steps

Operations = dict[str, Callable[[Call, str], Awaitable[int]]]

_SHOWN_FIRST = ("Package", "Version", "Priority", "Essential", "Section", "Source", "Maintainer")
_NOT_SHOWN = "Architecture Multi-Arch Description-md5 Filename Size MD5sum SHA256"
_RELATIONS = "Pre-Depends Depends Conflicts Breaks Recommends Suggests Enhances Replaces"


async def _matching(call: Call, is_wanted: Callable[[Package], bool]) -> list[Package]:
    found: dict[str, Package] = {}
    async for package in index.every_package(call):
        if is_wanted(package):
            found.setdefault(package.name, package)
    return sorted(found.values())


def _listed(call: Call, package: Package, origin: PackageIndex, automatic: set[str]) -> str:
    now = note = ""
    if package.name in call.memory.machine.packages:
        origin = index.origin_of(call, package.name)
        now, note = ",now", f" [installed{',automatic' * (package.name in automatic)}]"
    suite = origin.label.rpartition("/")[2]
    return f"{package.name}/{suite}{now} {package.version} {package.architecture}{note}"


async def _list_packages(call: Call, operation: str) -> int:
    await steps(call, "Listing")
    patterns, automatic = call.operands or ["*"], marks.automatic(call)

    def is_named(package: Package) -> bool:
        return any(matches(pattern, package.name) for pattern in patterns)

    if "upgradable" in call.options:
        found = []
    elif kind := call.options.last_of("installed", "manual-installed"):
        found = sorted(filter(is_named, call.memory.machine.packages.values()))
        found = [each for each in found if kind == "installed" or each.name not in automatic]
    elif any(map(has_magic, patterns)):
        found = await _matching(call, is_named)
    else:
        found = sorted({package for name in patterns if (package := index.find(call, name))})
    origin = index.indexes(call)[0]
    for package in found:
        await call.print(_listed(call, package, origin, automatic))
    return 0


async def _names(call: Call, operation: str) -> int:
    prefix = "".join(call.operands[:1])
    for package in await _matching(call, lambda each: each.name.startswith(prefix)):
        await call.print(package.name)
    return 0


async def _sources(call: Call, operation: str) -> int:
    raise AptError("You must put some 'deb-src' URIs in your sources.list")


async def _search(call: Call, operation: str) -> int:
    if not call.operands:
        raise AptError("You must give at least one search pattern")
    if call.program == "apt":
        await steps(call, "Sorting", "Full Text Search")
    origin, automatic = index.indexes(call)[0], marks.automatic(call)
    try:
        patterns = [
            compile_pattern(w, Syntax.EXTENDED, ignore_case=True) for w in call.operands[:8]
        ]
    except PatternError:
        raise AptError("Regex compilation error") from None

    def is_found(package: Package) -> bool:
        texts = package.name, *[package.summary] * ("n" not in call.options)
        return all(any(map(each.test, texts)) for each in patterns)

    for package in await _matching(call, is_found):
        if call.program == "apt":
            await call.print(_listed(call, package, origin, automatic), f"  {package.summary}", "")
        else:
            await call.print(f"{package.name} - {package.summary}")
    return 0


async def _each(call: Call, operation: str) -> int:
    if operation == "policy" and not call.operands:
        await call.print(*_package_files(call))
        return 0
    found = [package for name in call.operands if (package := index.find(call, name))]
    if not found and operation not in ("policy", "madison"):
        raise AptError("No packages found")
    if operation == "depends" and "recurse" in call.options:
        found = (
            with_dependencies((each.name for each in found), on_offer(call.memory.machine))[::-1]
            or found
        )
    for package in found:
        if operation == "rdepends":
            await call.print(package.name, "Reverse Depends:", *await _users(call, package.name))
        elif operation == "showpkg":
            users = (f"{each},{package.name}" for each in await _users(call, package.name))
            await call.print(
                f"Package: {package.name}", "Versions: ", f"{package.version} ({DPKG_STATUS})"
            )
            needs = " ".join(f"{each} (0 (null))" for each in package.depends)
            await call.print(
                "\nReverse Depends: ", *users, "Dependencies: ", f"{package.version} - {needs} "
            )
            await call.print("Provides: ", f"{package.version} - ", "Reverse Provides: ")
        else:
            await call.print(*_DESCRIBERS[operation](call, package))
    return 0


def _fields(call: Call, package: Package) -> dict[str, str]:
    """They agree with dpkg's, which name no dependency that the decoy does without."""
    listed = index.index_fields(call, package.name)
    text = "".join(f"{name}: {value}\n" for name, value in listed.items())
    machine = call.memory.machine
    if package.name in machine.packages:
        text = not_requiring(text, machine.image.withheld)
    return fields_of(text or status_paragraph(package))


def _description(call: Call, package: Package) -> list[str]:
    fields = _fields(call, package)
    fields.pop("Status", None)
    if call.program == "apt":
        first = {name: fields[name] for name in _SHOWN_FIRST if name in fields}
        fields = first | {k: v for k, v in fields.items() if k not in _NOT_SHOWN.split()}
        fields["Installed-Size"] = size_text(package.installed_kb * 1024)
        fields["Download-Size"] = size_text(int(_fields(call, package).get("Size", 0)))
        if package.name in call.memory.machine.packages:
            fields["APT-Manual-Installed"] = (
                "no" if package.name in marks.automatic(call) else "yes"
            )
        fields["APT-Sources"] = f"{source_text(call, package)} Packages"
        fields["Description"] = fields.pop("Description", "")
    return [*(f"{name}: {value}" for name, value in fields.items()), ""]


def _policy(call: Call, package: Package) -> list[str]:
    is_installed = package.name in call.memory.machine.packages
    return [
        f"{package.name}:",
        f"  Installed: {package.version if is_installed else '(none)'}",
        f"  Candidate: {package.version}",
        "  Version table:",
        f" {'***' if is_installed else '   '} {package.version} 500",
        f"        500 {source_text(call, package)} Packages",
        *[f"        100 {DPKG_STATUS}"] * is_installed,
    ]


def _package_files(call: Call) -> Iterator[str]:
    architecture = rootfs_of(call.memory.machine.image).architecture
    yield from ("Package files:", f" 100 {DPKG_STATUS}", "     release a=now")
    label, _, rest = index.indexes(call)[0].label.partition(":")
    version, _, archive = rest.partition("/")
    for each in reversed(index.sources(call)):
        pocket = "".join(each.suite.partition("-")[1:])
        names = (
            f"v={version.partition('.')[0] if pocket else version},o={label},a={archive}{pocket}"
        )
        yield f" 500 {each.mirror} {each.suite}/main {architecture} Packages"
        yield f"     release {names},n={each.suite},l={label},c=main,b={architecture}"
        yield f"     origin {each.mirror.partition('//')[2].partition('/')[0]}"
    yield "Pinned packages:"


def _madison(call: Call, package: Package) -> list[str]:
    return [f"{package.name:>10} | {package.version:>10} | {source_text(call, package)} Packages"]


def _depends(call: Call, package: Package) -> list[str]:
    fields, rows = _fields(call, package), [package.name]
    for kind in (each for each in _RELATIONS.split() if f"no-{each.lower()}" not in call.options):
        for group in relations(fields.get(kind, "")):
            for each in group:
                name = each.name if index.find(call, each.name) else f"<{each.name}>"
                if call.program == "apt" and each.operator:
                    name += f" ({each.operator} {each.version})"
                rows.append(f" {' |'[each is not group[-1]]}{kind.replace('-', '')}: {name}")
    return rows


async def _users(call: Call, name: str) -> list[str]:
    def uses(fields: Mapping[str, str]) -> bool:
        groups = (g for kind in _RELATIONS.split() for g in relations(fields.get(kind, "")))
        return any(each.name == name for group in groups for each in group)

    installed = call.memory.machine.packages
    users = [each["Package"] async for each in index.mentioning(call, name) if uses(each)]
    return [f"  {each}" for each in users if "installed" not in call.options or each in installed]


_DESCRIBERS = {"show": _description, "policy": _policy, "madison": _madison, "depends": _depends}
QUERIES: Operations = {
    "list": _list_packages,
    "search": _search,
    "pkgnames": _names,
    "showsrc": _sources,
    **dict.fromkeys((*_DESCRIBERS, "rdepends", "showpkg"), _each),
}
