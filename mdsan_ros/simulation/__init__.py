"""Airframes, flights and rendering, with no display."""
