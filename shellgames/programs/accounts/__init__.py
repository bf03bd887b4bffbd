"""Programs that show, change and switch between users and groups."""
