"""Runs the same Workflows under Argo's programs and ours."""
