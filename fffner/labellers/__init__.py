"""What labels text without training."""
