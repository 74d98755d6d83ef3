"""Reads and runs other projects' example Workflows."""
