"""What runs inside pods. A step without artifacts loads only the standard library."""
