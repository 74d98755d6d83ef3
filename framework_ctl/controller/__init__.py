"""The loop that stores each plan and then carries out its effects."""
