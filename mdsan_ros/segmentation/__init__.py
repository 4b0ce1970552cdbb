"""Streaming RGB-thermal semantic segmentation with MSTF-Net."""
