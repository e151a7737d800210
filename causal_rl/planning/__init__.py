"""The derived recursion as an operator, and the planners that run it."""
