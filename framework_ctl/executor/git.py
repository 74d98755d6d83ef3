"""Artifacts that are git repositories."""

import os
import shlex
import subprocess
from pathlib import Path
from urllib.parse import urlsplit

from framework_ctl.executor.locations import Location
from framework_ctl.executor.orders import Failure

_FIELDS = (
    *("repo", "revision", "depth", "fetch", "disableSubmodules", "singleBranch", "branch"),
    *("usernameSecret", "passwordSecret", "sshPrivateKeySecret", "insecureIgnoreHostKey", "insecureSkipTLS"),
)
_LOGIN_HELPER = '!f() { printf "username=%s\\npassword=%s\\n" "$LOGIN_USER" "$LOGIN_PASSWORD"; }; f'


class Repository(Location):
    def fetch(self, name: str, target: Path) -> None:
        self.refuse_others(_FIELDS)
        if name:
            raise Failure("a git artifact has no subPath")
        fields = self.fields
        options, environment = self._access(target.parent.absolute())

        def git(*arguments: str, check: bool = True) -> str:
            command = ["git", "-C", str(target), *options, *arguments]
            done = subprocess.run(command, env=environment, capture_output=True, errors="replace")
            if check and done.returncode:
                raise Failure(f"git {arguments[0]} failed: {done.stderr.strip()[-1000:]}")
            return done.stdout.strip()

        def commit(revision: str) -> str:
            return git(
                "rev-parse", "-q", "--verify", "--end-of-options", f"{revision}^{{commit}}", check=False
            )

        depth = [f"--depth={fields['depth']}"] if fields.get("depth") else []
        if fields.get("singleBranch") and not fields.get("branch"):
            raise Failure("git.singleBranch needs git.branch")
        branch = [f"--branch={fields['branch']}"] if fields.get("branch") else []
        breadth = "--single-branch" if fields.get("singleBranch") else "--no-single-branch"
        target.mkdir()
        git("clone", "-q", breadth, *branch, *depth, "--", fields["repo"], ".")
        if fields.get("fetch"):
            git("fetch", "-q", "--update-head-ok", *depth, "--", "origin", *fields["fetch"])
        if revision := fields.get("revision"):
            found = commit(revision) or commit(f"origin/{revision}")
            if not found:
                git("fetch", "-q", *depth, "--", "origin", revision)
            git("checkout", "-q", "--force", "--detach", found or "FETCH_HEAD")
        if not fields.get("disableSubmodules") and (target / ".gitmodules").exists():
            git("submodule", "update", "-q", "--init", "--recursive")

    def _access(self, scratch: Path) -> tuple[list[str], dict[str, str]]:
        """Options and variables for git. No credential is left in the clone."""
        options = ["-c", "http.sslVerify=false"] if self.fields.get("insecureSkipTLS") else []
        environment = {**os.environ, "GIT_TERMINAL_PROMPT": "0"}
        user, password = self.secret("usernameSecret"), self.secret("passwordSecret")
        if user or password:
            # For this server only: a submodule may be on another.
            url = urlsplit(self.fields["repo"])
            options += ["-c", f"credential.{url.scheme}://{url.netloc}.helper={_LOGIN_HELPER}"]
            environment |= {"LOGIN_USER": (user or "git").strip(), "LOGIN_PASSWORD": (password or "").strip()}
        ssh = ["ssh", "-oBatchMode=yes"]
        if key := self.secret("sshPrivateKeySecret"):
            (scratch / "key").touch(0o600)
            (scratch / "key").write_text(f"{key.strip()}\n")
            ssh += ["-oIdentitiesOnly=yes", "-i", str(scratch / "key")]
        if self.fields.get("insecureIgnoreHostKey"):
            ssh += ["-oStrictHostKeyChecking=no", "-oUserKnownHostsFile=/dev/null"]
        return options, environment | {"GIT_SSH_COMMAND": shlex.join(ssh)}
