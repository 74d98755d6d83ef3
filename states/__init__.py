"""The declared lifecycles and the retry decision."""
