"""Argo's artifacts and the places where they are kept."""

from pydantic import Field

from framework_ctl.api.base import Spec
from framework_ctl.api.fields import ConfigMapKeySelector, SecretKeySelector, empty


class Metadata(Spec):
    annotations: dict[str, str] = Field(default_factory=dict)
    labels: dict[str, str] = Field(default_factory=dict)


class S3EncryptionOptions(Spec):
    kms_key_id: str = ""
    kms_encryption_context: str = ""
    enable_encryption: bool = False
    server_side_customer_key_secret: SecretKeySelector | None = None


class CreateS3BucketOptions(Spec):
    object_locking: bool = False


class S3Bucket(Spec):
    endpoint: str = ""
    bucket: str = ""
    region: str = ""
    insecure: bool | None = None
    access_key_secret: SecretKeySelector | None = None
    secret_key_secret: SecretKeySelector | None = None
    session_token_secret: SecretKeySelector | None = None
    role_arn: str = Field(default="", alias="roleARN")
    use_sdk_creds: bool = Field(default=False, alias="useSDKCreds")
    create_bucket_if_not_present: CreateS3BucketOptions | None = None
    encryption_options: S3EncryptionOptions | None = None
    ca_secret: SecretKeySelector | None = None
    addressing_style: str = ""


class S3Artifact(S3Bucket):
    key: str = ""


class GitArtifact(Spec):
    repo: str = ""
    revision: str = ""
    depth: int | None = None
    fetch: list[str] = Field(default_factory=list)
    username_secret: SecretKeySelector | None = None
    password_secret: SecretKeySelector | None = None
    ssh_private_key_secret: SecretKeySelector | None = None
    insecure_ignore_host_key: bool = False
    disable_submodules: bool = False
    single_branch: bool = False
    branch: str = ""
    insecure_skip_tls: bool = Field(default=False, alias="insecureSkipTLS")


class Header(Spec):
    name: str = ""
    value: str = ""


class BasicAuth(Spec):
    username_secret: SecretKeySelector | None = None
    password_secret: SecretKeySelector | None = None


class ClientCertAuth(Spec):
    client_cert_secret: SecretKeySelector | None = None
    client_key_secret: SecretKeySelector | None = None


class OAuth2EndpointParam(Spec):
    key: str = ""
    value: str = ""


class OAuth2Auth(Spec):
    client_id_secret: SecretKeySelector | None = Field(default=None, alias="clientIDSecret")
    client_secret_secret: SecretKeySelector | None = None
    token_url_secret: SecretKeySelector | None = Field(default=None, alias="tokenURLSecret")
    scopes: list[str] = Field(default_factory=list)
    endpoint_params: list[OAuth2EndpointParam] = Field(default_factory=list)


class HTTPAuth(Spec):
    client_cert: ClientCertAuth = empty()
    oauth2: OAuth2Auth = empty()
    basic_auth: BasicAuth = empty()


class HTTPArtifact(Spec):
    url: str = ""
    headers: list[Header] = Field(default_factory=list)
    auth: HTTPAuth | None = None
    save_stream_via_file: bool = False


class ArtifactoryAuth(Spec):
    username_secret: SecretKeySelector | None = None
    password_secret: SecretKeySelector | None = None


class ArtifactoryArtifact(ArtifactoryAuth):
    url: str = ""


class HDFSKrbConfig(Spec):
    krb_ccache_secret: SecretKeySelector | None = Field(default=None, alias="krbCCacheSecret")
    krb_keytab_secret: SecretKeySelector | None = None
    krb_username: str = ""
    krb_realm: str = ""
    krb_config_config_map: ConfigMapKeySelector | None = None
    krb_service_principal_name: str = ""


class HDFSConfig(HDFSKrbConfig):
    addresses: list[str] = Field(default_factory=list)
    hdfs_user: str = ""
    data_transfer_protection: str = ""


class HDFSArtifact(HDFSConfig):
    path: str = ""
    force: bool = False


class RawArtifact(Spec):
    data: str = ""


class OSSLifecycleRule(Spec):
    mark_infrequent_access_after_days: int = 0
    mark_deletion_after_days: int = 0


class OSSBucket(Spec):
    endpoint: str = ""
    bucket: str = ""
    access_key_secret: SecretKeySelector | None = None
    secret_key_secret: SecretKeySelector | None = None
    create_bucket_if_not_present: bool = False
    security_token: str = ""
    lifecycle_rule: OSSLifecycleRule | None = None
    use_sdk_creds: bool = Field(default=False, alias="useSDKCreds")


class OSSArtifact(OSSBucket):
    key: str = ""


class GCSBucket(Spec):
    bucket: str = ""
    service_account_key_secret: SecretKeySelector | None = None


class GCSArtifact(GCSBucket):
    key: str = ""


class AzureBlobContainer(Spec):
    endpoint: str = ""
    container: str = ""
    account_key_secret: SecretKeySelector | None = None
    use_sdk_creds: bool = Field(default=False, alias="useSDKCreds")


class AzureArtifact(AzureBlobContainer):
    blob: str = ""


class PluginArtifact(Spec):
    name: str = ""
    configuration: str = ""
    connection_timeout_seconds: int = 0
    key: str = ""


class ArtifactLocation(Spec):
    archive_logs: bool | None = None
    s3: S3Artifact | None = None
    git: GitArtifact | None = None
    http: HTTPArtifact | None = None
    artifactory: ArtifactoryArtifact | None = None
    hdfs: HDFSArtifact | None = None
    raw: RawArtifact | None = None
    oss: OSSArtifact | None = None
    gcs: GCSArtifact | None = None
    azure: AzureArtifact | None = None
    plugin: PluginArtifact | None = None


class TarStrategy(Spec):
    compression_level: int | None = None


class NoneStrategy(Spec):
    pass


class ZipStrategy(Spec):
    pass


class ArchiveStrategy(Spec):
    tar: TarStrategy | None = None
    none: NoneStrategy | None = None
    zip: ZipStrategy | None = None


class ArtifactGC(Spec):
    strategy: str = ""
    pod_metadata: Metadata | None = None
    service_account_name: str = ""


class WorkflowLevelArtifactGC(ArtifactGC):
    force_finalizer_removal: bool = False
    pod_spec_patch: str = ""


class Artifact(ArtifactLocation):
    name: str = ""
    path: str = ""
    mode: int | None = None
    from_: str = Field(default="", alias="from")
    global_name: str = ""
    archive: ArchiveStrategy | None = None
    optional: bool = False
    sub_path: str = ""
    recurse_mode: bool = False
    from_expression: str = ""
    artifact_gc: ArtifactGC | None = Field(default=None, alias="artifactGC")
    deleted: bool = False


class ArtifactRepositoryRef(Spec):
    config_map: str = ""
    key: str = ""


class S3ArtifactRepository(S3Bucket):
    key_format: str = ""
    key_prefix: str = ""


class GCSArtifactRepository(GCSBucket):
    key_format: str = ""


class AzureArtifactRepository(AzureBlobContainer):
    blob_name_format: str = ""


class ArtifactRepository(Spec):
    """Where outputs and logs go when they name no place of their own."""

    archive_logs: bool | None = None
    s3: S3ArtifactRepository | None = None
    gcs: GCSArtifactRepository | None = None
    azure: AzureArtifactRepository | None = None
