"""BusyBox, which bots probe for before they do anything else."""
