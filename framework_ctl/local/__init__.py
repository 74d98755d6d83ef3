"""The embedded cluster: object store, garbage collector and pod runner."""
