"""What an operating system gives a program: processes, descriptors, signals and limits."""
