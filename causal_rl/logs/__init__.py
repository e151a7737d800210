"""Logs of episodes: reading, checking and sampling them."""
