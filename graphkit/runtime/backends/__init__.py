"""The runtimes that can run a model."""
