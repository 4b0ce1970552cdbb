"""Training of the detection cascade: proposal network, verifier and YOLO11s."""
