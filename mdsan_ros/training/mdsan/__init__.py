"""MDSAN in PyTorch: the networks, their datasets, their losses and their training."""
