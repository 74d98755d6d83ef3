"""The parts of Argo's language that are refused by name, so that none is silently ignored."""

from framework_ctl.api.artifacts import (
    ArtifactLocation,
    ClientCertAuth,
    CreateS3BucketOptions,
    HTTPAuth,
    OAuth2Auth,
    S3Bucket,
    S3EncryptionOptions,
)
from framework_ctl.api.base import Spec
from framework_ctl.api.errors import Path, Problem
from framework_ctl.api.parsing import MAX_PROBLEMS
from framework_ctl.api.workflow_spec import (
    Mutex,
    SemaphoreRef,
    Template,
    WorkflowSpec,
)
from framework_ctl.workflows.validation.walk import Table

UNSUPPORTED: dict[tuple[type[Spec], str], str] = {
    (Template, "plugin"): "plugin templates",
    (WorkflowSpec, "executor_plugins"): "executor plugins",
    (ArtifactLocation, "plugin"): "artifact plugins",
    (ArtifactLocation, "hdfs"): "HDFS artifacts",
    (ArtifactLocation, "oss"): "OSS artifacts",
    (S3Bucket, "role_arn"): "S3 roles to assume",
    (S3EncryptionOptions, "kms_encryption_context"): "KMS encryption contexts",
    (S3EncryptionOptions, "server_side_customer_key_secret"): "customer keys for S3",
    (CreateS3BucketOptions, "object_locking"): "new buckets with object locking",
    (HTTPAuth, "oauth2"): "OAuth2 logins for artifacts",
    (HTTPAuth, "client_cert"): "client certificates for artifacts",
    (SemaphoreRef, "database"): "database locks",
    (Mutex, "database"): "database locks",
    (WorkflowSpec, "executor"): "service accounts for the executor",
    (Template, "executor"): "service accounts for the executor",
}
_TABLE = Table(UNSUPPORTED)


def _asks(value: object) -> bool:
    if isinstance(value, dict) and list(value) == ["framework"]:
        return False
    # Go's clients write the kinds of login that they don't use as `{}`.
    return bool(value.model_fields_set if isinstance(value, OAuth2Auth | ClientCertAuth) else value)


def unsupported(model: Spec, path: Path) -> list[Problem]:
    """A field that is false or empty asks for nothing, and passes."""
    found = [(feature, at) for feature, value, at in _TABLE.matches(model, path) if _asks(value)]
    return [Problem(at, f"{feature} are not supported") for feature, at in found[:MAX_PROBLEMS]]
