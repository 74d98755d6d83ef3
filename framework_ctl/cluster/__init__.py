"""The small interface to a cluster, and its Kubernetes adapter."""
