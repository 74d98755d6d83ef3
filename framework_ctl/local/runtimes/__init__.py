"""The ways to run a container."""
