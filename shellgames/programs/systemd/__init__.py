"""systemd's programs."""
