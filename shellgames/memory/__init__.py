"""What a session remembers: the file tree, the machine's state and the pruned history."""
