"""From words to the strings that commands receive."""
