"""Metrics, health and logs. Only the `controller` command imports this."""
