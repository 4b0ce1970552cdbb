"""Networks, data and loops: the only code that imports PyTorch or Ultralytics."""
