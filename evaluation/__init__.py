"""The paper's evaluation protocol, for any model and any SSH honeypot."""
