"""Learners that act while they learn."""
