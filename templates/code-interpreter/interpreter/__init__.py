"""Runs cells of code in lasting contexts, for `e2b-code-interpreter`."""
