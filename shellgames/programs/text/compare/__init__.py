"""cmp, diff and sdiff."""
