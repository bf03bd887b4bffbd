"""openssl's everyday commands, on the `cryptography` library."""
