"""Filters: programs that read text or bytes and write them changed, counted or compared."""
