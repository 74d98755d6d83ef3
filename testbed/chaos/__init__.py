"""Runs many jobs on a real API server while the controller, the server and the network fail."""
