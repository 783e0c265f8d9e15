"""Execution support: threads, devices, memory, PRNG keys, caching, files and serialization."""
