"""Programs that interpret a little language of their own: sed, awk, bc and expr."""
