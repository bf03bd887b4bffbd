"""scp and sftp: their clients, and the far end of a classic `scp`."""
