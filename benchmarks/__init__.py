"""Black-box benchmarks on a real control plane: `python -m benchmarks --help`."""
