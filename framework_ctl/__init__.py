"""Runs multi-role jobs and pipelines on Kubernetes, or on a laptop with no cluster."""
