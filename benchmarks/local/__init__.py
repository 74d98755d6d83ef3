"""Times the commands that need no cluster: `python -m benchmarks.local`."""
