"""The sync function for Frameworks. No I/O."""
