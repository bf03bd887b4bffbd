"""Programs that run other programs, and those that look after the terminal."""
