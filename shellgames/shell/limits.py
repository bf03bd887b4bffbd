"""What one shell may hold or nest. Each is explained in docs/shell.md."""

SYNTAX_DEPTH = 200  # constructs inside each other
COMMAND_PIECES = 30_000  # words, operators and expansions of a command, parsed without a pause
CALL_DEPTH = 1000  # functions, `eval` and `source` inside each other
STRING_CHARACTERS = 8 << 20  # one value, one word's expansion, or one script
FIELDS = 500_000  # the words that one command expands to
ENTRY_BYTES = 96  # what a variable or array element costs beside its text
DEFINITIONS = 2000  # functions, and likewise aliases
DEFINED_CHARACTERS = 1 << 20  # the text of all functions, and likewise of all aliases
TRAP_CHARACTERS = 64 << 10
QUOTED_CHARACTERS = 1 << 20  # of unprintable text for `printf %q` and `declare -p`
DESCRIPTORS = 1024
ARGUMENT_BYTES = 2 << 20  # Linux's ARG_MAX
ONE_ARGUMENT_BYTES = 128 << 10
EXPRESSION_TOKENS = 4000
TEST_WORDS = 2000
EXPRESSION_DEPTH = 1024  # variables whose value is an expression, as in bash
HISTORY_LINES = 2000
HISTORY_LINE_CHARACTERS = 16 << 10
SNAPSHOT_CHARACTERS = 256 << 10  # of each of variables, functions, aliases and history
