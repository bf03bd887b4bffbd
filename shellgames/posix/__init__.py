"""The conventions that shells and programs share. Nothing here knows of files or processes."""
