"""The channels of a connection: shells, commands, SFTP and forwards."""
