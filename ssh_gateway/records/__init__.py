"""What the gateway keeps in the data directory: events, captured files and recordings."""
