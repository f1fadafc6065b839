"""Benchmarks. Each module measures newt-yarn beside its peers in one run: python -m benchmarks.NAME"""
