"""od, xxd and hexdump."""
