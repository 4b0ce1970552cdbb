"""MSTF-Net in PyTorch, and its training."""
