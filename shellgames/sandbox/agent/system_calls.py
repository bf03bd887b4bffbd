"""The system calls that a visitor's program is refused."""

# The jail is built with these, so only the filter inside it can forbid them.
FOR_SETUP = (
    *("unshare", "setns", "mount", "umount2", "pivot_root", "chroot", "sethostname"),
    *("open_tree", "move_mount", "fsopen", "fsconfig", "fsmount", "fspick", "mount_setattr"),
)

NEVER = (
    *("process_vm_readv", "process_vm_writev", "pidfd_getfd", "kcmp"),
    *("perf_event_open", "bpf", "userfaultfd", "fanotify_init", "syslog"),
    *("io_uring_setup", "io_uring_enter", "io_uring_register"),
    *("keyctl", "add_key", "request_key", "open_by_handle_at", "name_to_handle_at"),
    *("kexec_load", "kexec_file_load", "init_module", "finit_module", "delete_module", "reboot"),
    *("swapon", "swapoff", "acct", "quotactl", "quotactl_fd", "iopl", "ioperm", "modify_ldt"),
    *("vmsplice", "mbind", "move_pages", "migrate_pages", "set_mempolicy"),
    *("settimeofday", "clock_settime", "clock_adjtime", "setdomainname"),
)

# Programs take the absence of these in their stride.
ABSENT = (
    # They hold memory that no process is charged for.
    *("memfd_secret", "shmget", "msgget", "semget", "mq_open"),
    # Newer forms of calls that the agent watches.
    *("clone3", "openat2", "fchmodat2", "pidfd_open", "seccomp"),
)
