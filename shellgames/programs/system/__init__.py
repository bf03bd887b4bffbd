"""Programs that show the machine: its processes, hardware, network and users."""
