"""A script that cleans up after a run, however it ends.

Its input tells which process groups live (`+ID`, `-ID`), and which is just starting (`?ID`, until
the next line). When the input ends, so has the run. Its argument is a folder to remove.
"""

import os
import sys

_SIGKILL = 9

if __name__ == "__main__":
    groups: set[int] = set()
    starting: set[int] = set()
    for line in sys.stdin:
        starting.clear()
        {"+": groups.add, "-": groups.discard, "?": starting.add}[line[0]](int(line[1:]))
    for group in groups | starting:
        try:
            os.killpg(group, _SIGKILL)
        except OSError:
            continue
    for name in os.listdir(sys.argv[1]):
        os.unlink(os.path.join(sys.argv[1], name))
    os.rmdir(sys.argv[1])
    # The run waits for us, and there is nothing to flush.
    os._exit(0)
