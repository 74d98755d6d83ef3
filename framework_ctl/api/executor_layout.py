"""Names that the pod builder and the executor agree on. Every step imports this, so it imports nothing."""

# The self-contained runtime in the executor's image.
IMAGE_RUNTIME = "/opt/framework-ctl/executor"
# The volume that the executor's containers share with `main`.
SHARED = "/var/run/framework-ctl"
RUNTIME = f"{SHARED}/runtime"
# Where the containers of a set tell each other how they ended.
SET_FOLDER = "/var/run/framework-ctl-set"
ENTRY_SCRIPT = "framework_ctl/executor/__main__.py"

# Variables with this prefix are for the executor alone: the command never sees them.
PRIVATE = "FRAMEWORK_CTL_EXECUTOR_"
# The orders, as JSON cut into numbered variables: Linux limits each one to 128 KiB.
ORDERS = f"{PRIVATE}ORDERS_"
# Numbered like the `secrets` list of the orders.
SECRET = f"{PRIVATE}SECRET_"
# Set by the embedded cluster.
API_SOCKET = "FRAMEWORK_CTL_API_SOCKET"
# A local pod with this annotation may act on objects. Its token is `NAME/UID`, from the variable.
RESOURCE_ACCESS = "framework-ctl/resource-access"
LOCAL_TOKEN = f"{PRIVATE}TOKEN"
# On the result of a Framework's task: the UID of the pod that wrote it.
REPORTER = "framework-ctl/reporter"

SERVICE_ACCOUNT = "/var/run/secrets/kubernetes.io/serviceaccount"
PULL_SECRETS = "/var/run/secrets/framework-ctl/pull"

# The exit code when the executor itself fails. Argo's uses the same.
EXECUTOR_FAILED = 64


def python_flags(script: str) -> list[str]:
    """Runs a script whatever the PYTHON* variables and the locale say."""
    return ["-I", "-S", "-B", "-X", "utf8", script]


def launcher(runtime: str) -> list[str]:
    """The command that starts the executor with nothing from outside a runtime folder."""
    loader = [f"{runtime}/lib/ld.so", "--inhibit-cache", "--library-path", f"{runtime}/lib"]
    return [*loader, f"{runtime}/bin/python", *python_flags(f"{runtime}/{ENTRY_SCRIPT}")]
