"""The file program, and how it tells one kind of content from another."""
