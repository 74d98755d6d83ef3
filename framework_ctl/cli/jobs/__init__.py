"""Running jobs, looking at them and acting on them. Nothing here knows of arguments or a terminal."""
