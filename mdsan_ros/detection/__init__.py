"""Measurement of bounding boxes in one image: YOLO, its search regions, and the verifier."""
