"""What a pseudo-terminal and readline do to keys, without any I/O."""
