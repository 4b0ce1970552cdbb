"""Overlays, markers and plots."""
