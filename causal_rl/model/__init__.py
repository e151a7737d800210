"""Structural causal models, MDPs and policies."""
