"""Runs real Kafka, Redis, MinIO and mayfly on loopback, for `make fleet`, tests and benchmarks.

Only the standard library is used, so that a fleet needs no virtual environment.
"""
