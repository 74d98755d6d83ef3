"""`framework-ctl lint`: checks files offline."""

import argparse
import sys

from framework_ctl.cli.checks import check, is_ours
from framework_ctl.cli.errors import BadInput
from framework_ctl.cli.manifests import read


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("files", nargs="+", metavar="FILE", help="a file, a folder, or - for standard input")


def run(args: argparse.Namespace) -> int:
    manifests, findings = read(args.files)
    if not manifests and not findings:
        raise BadInput(f"no objects in {', '.join(args.files)}")
    findings += check(manifests)
    for finding in sorted(findings, key=lambda each: (each.file, each.line)):
        print(finding, file=sys.stderr)
    checked = sum(map(is_ours, manifests))
    warnings = sum(finding.warning for finding in findings)
    errors = len(findings) - warnings
    counts = [_count(errors, "error")] + ([_count(warnings, "warning")] if warnings else [])
    print(f"{_count(checked, 'object')} checked: {', '.join(counts)}")
    return 2 if errors else 0


def _count(number: int, noun: str) -> str:
    return f"{number or 'no'} {noun}{'' if number == 1 else 's'}"
