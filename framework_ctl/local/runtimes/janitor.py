"""A script that cleans up after a run, however it ends.

Its input tells which process groups live (`+ID`, `-ID`). When the input ends, so has the run.
Its argument is a folder to remove.
"""

import os
import sys

_SIGKILL = 9

if __name__ == "__main__":
    groups: set[int] = set()
    for line in sys.stdin:
        (groups.add if line[0] == "+" else groups.discard)(int(line[1:]))
    for group in groups:
        try:
            os.killpg(group, _SIGKILL)
        except OSError:
            continue
    for name in os.listdir(sys.argv[1]):
        os.unlink(os.path.join(sys.argv[1], name))
    os.rmdir(sys.argv[1])
