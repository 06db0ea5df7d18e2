"""Measures what mayfly adds to the work: memory, CPU, empty slots and time."""
