"""An index of the logs in DuckDB, which every reading command first brings up to date.

It holds a summary of each connection, what each one showed, and where in the logs its events lie.
All of that follows from the logs and goes with them. Only first-seen dates and campaigns last.
"""
