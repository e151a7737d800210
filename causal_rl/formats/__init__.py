"""Exchange with other tools and their files."""
