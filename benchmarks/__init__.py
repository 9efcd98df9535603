"""Measurements beside the peers, and checks on public models. Run from the top of the checkout."""
