"""Benchmarks and load tests. They start their own servers, on loopback."""
