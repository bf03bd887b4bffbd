"""GNU sed."""
