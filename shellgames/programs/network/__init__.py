"""Network clients. None opens a connection: each logs its target and is turned away."""
