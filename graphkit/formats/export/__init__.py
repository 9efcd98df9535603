"""torch.export and torch.fx: archives, prints and live objects."""
