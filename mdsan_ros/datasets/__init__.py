"""Readers of public dataset layouts."""
