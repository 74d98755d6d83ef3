"""Where the checks put what they find."""

from dataclasses import dataclass, field

from framework_ctl.api.errors import Path, Problem
from framework_ctl.api.parsing import MAX_PROBLEMS


class Enough(Exception):
    """So many errors were found that the checks stop."""


@dataclass
class Report:
    errors: list[Problem] = field(default_factory=list)
    warnings: list[Problem] = field(default_factory=list)
    # Valid for Argo, but not implemented here.
    unsupported: list[Problem] = field(default_factory=list)

    def error(self, path: Path, message: str) -> None:
        self.errors.append(Problem(path, message))
        if len(self.errors) >= MAX_PROBLEMS:
            raise Enough

    def warn(self, path: Path, message: str) -> None:
        if len(self.warnings) < MAX_PROBLEMS:
            self.warnings.append(Problem(path, message))
