"""One run of a model: what its values hold, and what its nodes cost."""
