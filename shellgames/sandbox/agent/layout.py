"""Which parts of a sandbox's tree are not the session's."""

# Real software, read-only. The rest of the tree, /usr/local too, is the session's.
SOFTWARE = (
    *("/usr/bin", "/usr/sbin", "/usr/libexec", "/usr/share", "/usr/include"),
    *("/usr/lib", "/usr/lib32", "/usr/lib64", "/usr/libx32"),
)
IN_SOFTWARE = tuple(f"{top}/" for top in SOFTWARE)  # for `str.startswith`
LINKS = ("/bin", "/sbin", "/lib", "/lib64")
PROVIDED = (*SOFTWARE, *LINKS, "/proc", "/sys", "/dev")
# Real programs would choke on the made-up text of their own configuration.
CONFIGURATION = (
    *("/etc/ld.so.cache", "/etc/ld.so.conf", "/etc/ld.so.conf.d", "/etc/gai.conf"),
    *("/etc/nanorc", "/etc/vim", "/etc/emacs", "/etc/inputrc", "/etc/terminfo", "/etc/magic"),
    *("/etc/python3", "/etc/python3.11", "/etc/perl", "/etc/php", "/etc/ssl/openssl.cnf"),
    "/etc/alternatives",
)
STAGE = "/.stage"  # what the jail is built from; gone before any program runs
