"""The organisation behind the decoys: which host is where, and which bait was read."""
