"""Names for files and values. None is a program's name."""

WORDS = (
    *("backup", "cache", "draft", "invoice", "ledger", "notes", "orders", "payload"),
    *("quota", "release", "report", "secret", "staging", "theme", "upload", "vendor"),
)
