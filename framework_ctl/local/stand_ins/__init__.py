"""What takes the place of a node when pods are to run nothing."""
