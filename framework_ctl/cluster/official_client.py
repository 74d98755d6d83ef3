"""What we use of the official client, loaded without the rest of it.

Its package imports its blocking half too, with requests and OAuth, which costs 10 MB and 0.14 s.
"""

import sys
from importlib import import_module

lazy from kubernetes.aio.client.configuration import Configuration
lazy from kubernetes.aio.client.rest import RESTClientObject
lazy from kubernetes.aio.config import incluster_config, kube_config
lazy from kubernetes.aio.config.config_exception import ConfigException
lazy from kubernetes.aio.config.exec_provider import ExecProvider

__all__ = [
    "ConfigException",
    "Configuration",
    "ExecProvider",
    "RESTClientObject",
    "incluster_config",
    "kube_config",
]


def _import_packages_lazily() -> None:
    """Their parts still load on first use, for a program that uses the client itself."""
    mode, chooser = sys.get_lazy_imports(), sys.get_lazy_imports_filter()
    sys.set_lazy_imports_filter(lambda importer, *_: importer in ("kubernetes", "kubernetes.aio"))
    sys.set_lazy_imports("all")
    try:
        import_module("kubernetes.aio")
    finally:
        sys.set_lazy_imports(mode)
        sys.set_lazy_imports_filter(chooser)


_import_packages_lazily()
