"""What a log says about the value of a plan."""
