"""GNU nano 7.2."""
