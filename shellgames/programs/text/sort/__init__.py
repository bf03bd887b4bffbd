"""sort, and the orders that it knows."""
