"""Configuration, bring-up and the command line."""
