"""Programs that list, find, make, copy and remove files."""
