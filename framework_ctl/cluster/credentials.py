"""Finds the API server and keeps the credentials for it fresh.

The official client reads kubeconfigs and service accounts, but it reads a token file only once, hides an
exec plugin's failure and does nothing about a 401. That is added here.
"""

import asyncio
import logging
import math
import os
import ssl
import time
import urllib.request
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any, NamedTuple

import yaml
from yarl import URL

from framework_ctl.api.errors import ApiError
from framework_ctl.api.times import seconds
from framework_ctl.cluster.official_client import (
    ConfigException,
    Configuration,
    ExecProvider,
    RESTClientObject,
    incluster_config,
    kube_config,
)

log = logging.getLogger(__name__)

SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")
# How often token and certificate files are read again.
REREAD_SECONDS = 60.0
_EXPIRY_MARGIN = 10
_RENEW_TIMEOUT = 30
# The library lets a malformed file surface as any of these.
_MALFORMED = (ConfigException, OSError, yaml.YAMLError, ValueError, TypeError, KeyError, AttributeError)

# Fills in a configuration, and says for how many seconds it is good.
_Load = Callable[[Configuration], Awaitable[float]]


class ConfigError(ApiError):
    """There is no usable kubeconfig, or it yields no credentials."""

    def __init__(self, message: str) -> None:
        super().__init__(401, "BadConfig", message)


class Identity(NamedTuple):
    authorization: str
    tls: ssl.SSLContext
    # By the monotonic clock.
    renew_at: float


class Credentials:
    """Where the server is, and in `identity` who we are to it. Made by `find_credentials`."""

    identity: Identity
    server: str
    tls_server_name: str | None
    proxy: str | None

    def __init__(self, source: str, namespace: str, load: _Load) -> None:
        self.source = source
        self.namespace = namespace
        self._load = load
        self._lock = asyncio.Lock()
        self._certificates: list[bytes] | None = None
        self._failure: ConfigError | None = None

    async def load(self) -> None:
        config = Configuration()
        # Go clients accept clusters' own certificates that Python 3.13's strict checks refuse.
        config.disable_strict_ssl_verification = True
        config.host, config.proxy = "", None
        try:
            lifetime = await self._load(config)
            url = URL(config.host)
            if url.scheme not in ("http", "https") or not url.host:
                raise ValueError(f"the server {config.host!r} is not an http or https URL")
            files = (config.ssl_ca_cert, config.cert_file, config.key_file)
            certificates = [Path(file).read_bytes() for file in files if file]
            # A new TLS context means new connections, so keep the old one while it is right.
            same = certificates == self._certificates
            tls = self.identity.tls if same else RESTClientObject(config).ssl_context
        except _MALFORMED as error:
            raise _unusable(self.source, error) from error
        # A token file often ends with a newline.
        authorization = " ".join(config.api_key.get("BearerToken", "").split())
        self.identity = Identity(authorization, tls, time.monotonic() + lifetime)
        self._certificates = certificates
        self.server, self.tls_server_name = config.host, config.tls_server_name
        self.proxy = config.proxy or _environment_proxy(url)

    async def renew(self, stale: Identity, *, refused: bool = False) -> Identity:
        """Replaces an identity, once for all who hold it. A failure is raised only if it was `refused`."""
        async with self._lock:
            if self.identity is stale:
                try:
                    async with asyncio.timeout(_RENEW_TIMEOUT):
                        await self.load()
                    self._failure = None
                except (ConfigError, TimeoutError) as error:
                    self._failure = error if isinstance(error, ConfigError) else _unusable(self.source, error)
                    self.identity = stale._replace(renew_at=time.monotonic() + _EXPIRY_MARGIN)
                    log.warning("credentials were not renewed: %s", self._failure)
            if refused and self._failure:
                raise ConfigError(self._failure.message)
            return self.identity


async def find_credentials(kubeconfig: str | None, context: str | None) -> Credentials:
    """Tries the given file, then KUBECONFIG, then ~/.kube/config, then the pod's service account."""
    default = os.path.expanduser("~/.kube/config")
    paths = kubeconfig or os.environ.get("KUBECONFIG")
    if paths or context or os.path.exists(default):
        credentials = _from_kubeconfig(paths or default, context)
    elif os.environ.get("KUBERNETES_SERVICE_HOST"):
        credentials = _from_service_account()
    else:
        raise ConfigError(
            f"no cluster is set up: KUBECONFIG is unset, there is no {default}, and this is no pod"
        )
    await credentials.load()
    return credentials


def _from_service_account() -> Credentials:
    source = f"the service account in {SERVICE_ACCOUNT}"
    loader = incluster_config.InClusterConfigLoader(  # type: ignore[no-untyped-call]
        SERVICE_ACCOUNT / "token", str(SERVICE_ACCOUNT / "ca.crt"), try_refresh_token=False
    )

    async def load(config: Configuration) -> float:
        loader.load_and_set(config)  # type: ignore[no-untyped-call]
        return REREAD_SECONDS

    try:
        return Credentials(source, (SERVICE_ACCOUNT / "namespace").read_text().strip(), load)
    except OSError as error:
        raise _unusable(source, error) from error


def _has_content(file: Path) -> bool:
    """Only a missing file is passed over: to skip an unreadable one could choose another cluster."""
    try:
        return bool(file.read_bytes().strip())
    except FileNotFoundError:
        return False


def _from_kubeconfig(paths: str, context: str | None) -> Credentials:
    source = f"the kubeconfig {paths}"
    files = [Path(path).expanduser() for path in paths.split(os.pathsep) if path]
    try:
        files = [file for file in files if _has_content(file)]
        if not files:
            raise ValueError("the file is missing or empty")
        merged: Any = kube_config.KubeConfigMerger(os.pathsep.join(map(str, files)))  # type: ignore[no-untyped-call]
        # For kubectl the first file that names a context wins; for the library, the last.
        named = (config.get("current-context") for config in merged.config_files.values())
        context = context or next(filter(None, named), None)
        if not context:
            raise ValueError("it has no current-context")
        loader = _Loader(merged, context)
        return Credentials(
            source, loader.current_context["context"].get("namespace") or "default", loader.load
        )
    except _MALFORMED as error:
        raise _unusable(source, error) from error


class _Loader(kube_config.KubeConfigLoader):
    _user: Any

    def __init__(self, merged: Any, context: str) -> None:
        super().__init__(  # type: ignore[no-untyped-call]
            merged.config, context, config_base_path=None, config_persister=lambda _: merged.save_changes()
        )
        if self._user is None:
            self._user = {}
        # The library would pass over these, and act with the wrong user's rights.
        for field in ("as", "as-uid", "as-groups", "as-user-extra"):
            if field in self._user:
                raise ValueError(f"impersonation (the user's {field!r} field) is not supported")

    async def load(self, config: Configuration) -> float:
        self._lifetime = REREAD_SECONDS
        await self.load_and_set(config)  # type: ignore[no-untyped-call]
        return self._lifetime

    async def load_from_exec_plugin(self) -> bool:
        plugin: Any = ExecProvider(self._user["exec"])  # type: ignore[no-untyped-call]
        if os.sep in plugin.args[0]:
            plugin.args[0] = os.path.join(os.path.dirname(os.path.abspath(self._user.path)), plugin.args[0])
        status = await plugin.run()
        if not status.get("token") and not status.get("clientCertificateData"):
            raise ValueError("its exec plugin gave neither a token nor a certificate")
        if status.get("token"):
            self.token = f"Bearer {status['token']}"
        if status.get("clientCertificateData"):
            self.cert_file, self.key_file = (
                kube_config.FileOrData(status, None, key, base64_file_content=False).as_file()  # type: ignore[no-untyped-call]
                for key in ("clientCertificateData", "clientKeyData")
            )
        expiry = status.get("expirationTimestamp")
        left = seconds(expiry) - time.time() if expiry else math.inf
        self._lifetime = max(left - _EXPIRY_MARGIN, left / 2, 1)
        return True


def _unusable(source: str, error: Exception) -> ConfigError:
    cause = str(error)
    if isinstance(error, yaml.MarkedYAMLError) and error.problem_mark:
        # The parser's own text may quote the line, and the line may hold a secret.
        cause = f"line {error.problem_mark.line + 1}: {error.problem}"
    elif isinstance(error, TypeError | KeyError | AttributeError):
        cause = f"it is not laid out as a kubeconfig ({error})"
    elif isinstance(error, TimeoutError):
        cause = f"no credentials came within {_RENEW_TIMEOUT} s"
    return ConfigError(f"can't use {source}: {cause}")


def _environment_proxy(url: URL) -> str | None:
    """HTTPS_PROXY and NO_PROXY, looked up here because aiohttp would do it in a thread for each request."""
    if url.host in ("localhost", "127.0.0.1", "::1") or urllib.request.proxy_bypass(url.host or ""):
        return None
    return urllib.request.getproxies().get(url.scheme)
