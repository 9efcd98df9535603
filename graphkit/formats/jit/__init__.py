"""TorchScript graphs as PyTorch prints them, from 0.3 to today."""
