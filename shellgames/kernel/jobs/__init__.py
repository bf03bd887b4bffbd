"""What runs with nobody at the keyboard: cron's and at's jobs, timers and systemd's units.

Only what a visitor wrote or changed really runs. The image's own jobs are entries of the timeline,
and its daemons are rows of the process table. A job's processes belong to the session, so they
spend from its source's share, and what they do is logged under the visitor's latest connection.
"""
