"""The opt-in downloader: the only way in which a visitor can cause a connection."""
