"""Measures mayfly beside other queues with a sandbox. docs/performance.md gives the method."""
