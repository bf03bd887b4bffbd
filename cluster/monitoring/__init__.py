"""What a running farm says about itself: metrics, health and status."""
