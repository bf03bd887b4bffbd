"""nano and vi with their everyday keys, for a decoy that has no sandbox to run the real ones.

prompt_toolkit would supply vi's motions, but neither editor's screen nor the `:` commands, and
some of its keys start programs on the host.
"""
