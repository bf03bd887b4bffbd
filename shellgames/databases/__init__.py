"""The database servers of a decoy. They compute on bytes that the view keeps, and do no I/O."""
