"""Process 1 of a sandbox: it starts the programs, traces them, and keeps them on the decoy.

A sandbox starts with an empty root. A seccomp filter stops a program at each system call that
names a file, a process or an address, and the agent, as its tracer, first asks the session. So
files come from the view when they are used, changes go back as they are made, pids are the
session's, and a shell that a program starts is the session's shell. Tracing is the one way to do
this that Linux and gVisor both offer, and it also covers static binaries.

Isolation does not depend on the agent. It runs on a Python of its own, which programs cannot see,
so it uses the standard library and relative imports only.
"""
