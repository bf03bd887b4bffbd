"""Where each service listens in the file system."""

_JOURNAL = "/run/systemd/journal"
UNIX_SOCKETS = {
    "systemd-journald": (
        *("/run/systemd/private", "/run/systemd/notify"),
        *(f"{_JOURNAL}/{name}" for name in ("stdout", "socket", "dev-log")),
    ),
    "systemd-udevd": ("/run/udev/control",),
    "rsyslog": (f"{_JOURNAL}/syslog",),
    "dbus": ("/run/dbus/system_bus_socket",),
    "mariadb": ("/run/mysqld/mysqld.sock",),
    "postgresql": ("/run/postgresql/.s.PGSQL.5432",),
    "php8.2-fpm": ("/run/php/php8.2-fpm.sock",),
    "containerd": ("/run/containerd/containerd.sock",),
    "docker": ("/run/docker.sock",),
}
