"""A kubelet for real processes."""
