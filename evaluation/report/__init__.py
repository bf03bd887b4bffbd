"""Results for people: one set of tables, shown as a page or as text."""
