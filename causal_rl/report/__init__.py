"""Drawings, charts and HTML pages."""
