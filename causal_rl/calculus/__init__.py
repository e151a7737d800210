"""Formulas, and their derivation by do-calculus."""
