"""What the executor does in place of a command. These modules may use the whole installation."""
