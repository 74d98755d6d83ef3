"""The HTML page about a job."""
