"""Reading what was caught: sessions, transcripts, recordings, indicators and the report."""
