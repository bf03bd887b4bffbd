"""One history behind every log of a decoy.

What the host did by itself is never stored. Each day's entries follow from the image, the decoy's
seed and the day, so every view of a host agrees and the logs grow with the clock. What a visitor
caused is in the view's `Logbook`. `Timeline` merges the two, and the files in /var/log, the
journal, `dmesg` and `last` are all renderings of it.
"""
