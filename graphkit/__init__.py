"""Open, see, diagnose and repair neural-network graphs in Jupyter."""
