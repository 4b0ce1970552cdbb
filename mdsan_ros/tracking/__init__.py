"""Multi-target tracking in image coordinates."""
