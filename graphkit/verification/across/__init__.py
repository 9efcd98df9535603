"""What one runtime refuses, and where two disagree, found by running parts of a model as models of their own."""
