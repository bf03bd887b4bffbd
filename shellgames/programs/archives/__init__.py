"""Programs that pack and compress files."""
