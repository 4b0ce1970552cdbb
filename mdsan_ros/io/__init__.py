"""Readers and writers of bags, images, videos and tables."""
