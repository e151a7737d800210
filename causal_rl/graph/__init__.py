"""Causal graphs, graphs that repeat in time, and the criteria that are read off them."""
