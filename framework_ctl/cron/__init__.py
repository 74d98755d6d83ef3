"""The sync function for CronWorkflows. It does no I/O."""
