"""A real control plane, a stand-in kubelet and the peers, for tests and benchmarks. Not shipped."""
