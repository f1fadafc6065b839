"""Long runs under faults, outside CI: python -m tests.chaos --help"""
