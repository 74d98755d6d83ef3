"""The sync function for Workflows. No I/O."""
