"""The real controller under generated jobs, edits and faults, on a virtual clock. A seed replays exactly."""
