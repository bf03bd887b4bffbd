"""apt and dpkg, over the packages of the machine and the catalogue."""
