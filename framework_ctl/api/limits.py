"""Limits on input. Past one, the refusal is quick and names it."""

# One manifest file. An API server stores objects of about 1.5 MiB, but a file may list many.
MAX_FILE_BYTES = 16 * 2**20
# Lists and mappings inside one another, counted through aliases.
MAX_NESTING = 100
# What one file may hold once its aliases are expanded.
MAX_VALUES = 2_000_000
MAX_EXPANDED_CHARACTERS = 64 * 2**20

# One object as JSON: etcd's default.
MAX_OBJECT_BYTES = 1536 * 1024

# One Workflow.
MAX_TEMPLATE_DEPTH = 100
MAX_LOOP_ITEMS = 20_000
MAX_NODES = 31_000
MAX_SCRIPT_BYTES = 240_000
