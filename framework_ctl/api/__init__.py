"""Models of every resource and of the configuration. No I/O."""
