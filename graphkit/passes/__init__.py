"""Finding faults and repairing them."""
