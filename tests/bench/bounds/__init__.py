"""Measures mayfly alone: what a backlog costs, and how promptly delayed and urgent jobs start."""
