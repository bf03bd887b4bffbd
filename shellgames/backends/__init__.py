"""Language models: what is asked of them, the backends that run them, and who goes first."""
