"""The daemons, when somebody runs one by hand: to check its configuration, or while it runs."""

import os
import time

from shellgames.posix.errors import Failure, Unsupported
from shellgames.programs.call import Call
from shellgames.programs.foreign import detach
from shellgames.programs.last_resort import fallback
from shellgames.programs.packages.marks import database_text
from shellgames.programs.packages.owners import package_version
from shellgames.programs.system.tables import aligned
from shellgames.timeline.reading import names_in, text_of

_PHP_BUILT_IN = "cgi-fcgi Core date filter hash json libxml openssl pcre random Reflection session \
sodium SPL standard zlib"
_PHP_NAMES = {"ffi": "FFI", "pdo": "PDO", "phar": "Phar", "opcache": "Zend OPcache"}
# By program: its service, and what it says when that is running.
_ALREADY = {
    "cron": ("cron", "cron: can't lock /var/run/crond.pid, otherpid may be {pid}: {busy}"),
    "dbus-daemon": ("dbus", 'Failed to bind socket "/run/dbus/system_bus_socket": {used}'),
    "containerd": (
        "containerd",
        "containerd: failed to get listener for main ttrpc endpoint: {used}",
    ),
    "dockerd": ("docker", "failed to start daemon: pid file found, ensure docker is not running"),
    "redis-server": (
        "redis-server",
        "Could not create server TCP listening socket *:6379: bind: {used}",
    ),
}


def _running(call: Call, service: str) -> int:
    state = call.memory.machine.services.get(service)
    return state.pid if state and state.running else 0


@fallback(*_ALREADY)
async def daemon(call: Call) -> int:
    service, message = _ALREADY[call.program]
    if pid := _running(call, service):
        reasons = {"busy": "Resource temporarily unavailable", "used": "Address already in use"}
        call.write_error(message.format(pid=pid, **reasons) + "\n")
        return 1
    detach(call, call.process.executable, miner=False)
    return 0


@fallback("rsyslogd", options="n d N= f= i=", hint="")
async def rsyslogd(call: Call) -> int:
    path, level = call.options.get("f", "/etc/rsyslog.conf"), call.options.get("N")
    if level is None:
        detach(call, call.process.executable, miner=False)
        return 0
    version = package_version(call.memory.machine, "rsyslog").partition("-")[0]
    call.warn(f"version {version}, config validation run (level {level}), master config {path}")
    if not call.files.probe(path):
        raise Failure(f"could not open config file '{path}': No such file or directory")
    call.warn("End of config validation run. Bye.")
    return 0


@fallback("php-fpm8.2", options="t|test m|modules i|info F|nodaemonize D y|fpm-config=", hint="")
async def php_fpm(call: Call) -> int:
    stamp = time.strftime("[%d-%b-%Y %H:%M:%S]", time.gmtime())
    if "m" in call.options:
        added = (each[3:-4] for each in names_in(call.files, "/etc/php/8.2/fpm/conf.d"))
        names = sorted(
            {*_PHP_BUILT_IN.split(), *(_PHP_NAMES.get(n, n) for n in added)}, key=str.lower
        )
        await call.print("[PHP Modules]", *names, "", "[Zend Modules]", "Zend OPcache", "")
        return 0
    if "i" in call.options:
        path, version = (
            "/etc/php/8.2/fpm/php.ini",
            package_version(call.memory.machine, "php8.2-fpm"),
        )
        lines = database_text(call, path).splitlines()
        pairs = (map(str.strip, line.partition("=")[::2]) for line in lines if line[:1].isalpha())
        await call.print("phpinfo()", f"PHP Version => {version.partition('-')[0]}\n")
        await call.print("Server API => FPM/FastCGI", f"Loaded Configuration File => {path}\n")
        await call.print(*sorted(name + f" => {value or 'no value'}" * 2 for name, value in pairs))
        return 0
    if call.files.credentials.uid:
        problem = "failed to open error_log (/var/log/php8.2-fpm.log): Permission denied (13)"
    elif "t" in call.options:
        path = call.options.get("y", "/etc/php/8.2/fpm/php-fpm.conf")
        call.write_error(f"{stamp} NOTICE: configuration file {path} test is successful\n\n")
        return 0
    elif _running(call, "php8.2-fpm"):
        problem = "Another FPM instance seems to already listen on /run/php/php8.2-fpm.sock"
    else:
        call.memory.machine.start_service("php8.2-fpm")
        return 0
    call.write_error(f"{stamp} ERROR: {problem}\n{stamp} ERROR: FPM initialization failed\n")
    return 78


def _mariadb_options(call: Call, groups: list[str]) -> list[str]:
    places = "/etc/mysql/conf.d", "/etc/mysql/mariadb.conf.d"
    parts = [f"{place}/{name}" for place in places for name in names_in(call.files, place)[:32]]
    options, group = [], ""
    for path in ("/etc/mysql/my.cnf", *parts, f"{call.environ.get('HOME', '')}/.my.cnf"):
        text = text_of(call.files, path) * call.files.access(path, os.R_OK)
        for line in (each.partition("#")[0].strip() for each in text.splitlines()):
            if line.startswith("["):
                group = line.strip("[]")
            elif line and line[0] != "!" and group in groups:
                options.append("--" + "=".join(map(str.strip, line.split("=", 1))))
    return options


@fallback("my_print_defaults", options="mysqld mariadbd s|show", hint="")
async def my_print_defaults(call: Call) -> int:
    if not (
        groups := call.operands + ["mysqld"] * bool(call.options.last_of("mysqld", "mariadbd"))
    ):
        raise Unsupported("")
    await call.print(*_mariadb_options(call, groups))
    return 0


@fallback("mariadbd", "mysqld")
async def mariadbd(call: Call) -> int:
    if call.arguments[:1] == ["--print-defaults"]:
        options = _mariadb_options(
            call, ["client-server", "mysqld", "server", "mariadb", "mariadbd"]
        )
        title = f"{call.process.argv[0]} would have been started with the following arguments:"
        await call.print(title, "".join(f"{each} " for each in options))
        return 0
    if any(each.startswith("--user") for each in call.arguments) and not _running(call, "mariadb"):
        call.memory.machine.start_service("mariadb")
        return 0
    call.warn("Please consult the Knowledge Base to find out how to run mysqld as root!")
    call.write_error(time.strftime("%F %T 0 [ERROR] Aborting\n", time.gmtime()))
    return 1


@fallback("pg_lsclusters", options="h|no-header")
async def pg_lsclusters(call: Call) -> int:
    rows = [("Ver", "Cluster", "Port", "Status", "Owner", "Data directory", "Log file")]
    for version in names_in(call.files, "/etc/postgresql")[:8]:
        state = "online" if _running(call, "postgresql") else "down"
        paths = (
            f"/var/lib/postgresql/{version}/main",
            f"/var/log/postgresql/postgresql-{version}-main.log",
        )
        rows.append((version, "main", "5432", state, "postgres", *paths))
    await call.print(*aligned(rows["h" in call.options :], "<" * 7))
    return 0
