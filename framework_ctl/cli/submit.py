"""`framework-ctl submit`: starts jobs and leaves them running."""

import argparse
import sys

from framework_ctl.api.resources import JSON, WORKFLOW
from framework_ctl.cli import options
from framework_ctl.cli.errors import BadInput
from framework_ctl.cli.jobs.bundle import CLUSTER_TEMPLATE, WORKFLOW_TEMPLATE, copy_of
from framework_ctl.cli.jobs.places import KIND_WORDS, Local, Place
from framework_ctl.cli.manifests import Manifest, load
from framework_ctl.cli.outcome import report_done, runtime_note
from framework_ctl.cli.reaching import in_place, wait_for

_TEMPLATES = {
    word: resource
    for resource, short in ((WORKFLOW_TEMPLATE, "wftmpl"), (CLUSTER_TEMPLATE, "cwftmpl"))
    for word in (resource.kind.lower(), resource.plural, short)
}


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("files", nargs="*", metavar="FILE", help="a file, a folder, or - for standard input")
    parser.add_argument(
        "--from",
        dest="source",
        metavar="KIND/NAME",
        help="copy a framework or workflow, or run a workflowtemplate or clusterworkflowtemplate",
    )
    options.add_overrides(parser)
    options.add_waiting(parser)
    options.add_output(parser)
    options.add_settings(parser)
    options.add_place(parser)


def run(args: argparse.Namespace) -> int:
    if not args.files and not args.source:
        raise BadInput("name a file, or use --from")
    return in_place(args, _submit)


async def _submit(args: argparse.Namespace, place: Place) -> int:
    manifests = load(args.files)
    if args.source:
        manifests += [Manifest(raw, args.source, (0, None)) for raw in await _made_from(args.source, place)]
    jobs = await place.submit(options.bundle(args, manifests, place.namespace))
    if isinstance(place, Local):
        print(runtime_note(options.settings(args).runtime), file=sys.stderr)
    report_done(args, place, jobs, "submitted")
    return await wait_for(args, place, jobs, shown=args.watch) if args.wait or args.watch else 0


async def _made_from(source: str, place: Place) -> list[JSON]:
    word, slash, name = source.partition("/")
    if slash and word.lower() not in (*_TEMPLATES, *KIND_WORDS):
        raise BadInput(
            f"--from takes a framework, workflow, workflowtemplate or clusterworkflowtemplate, not {word!r}"
        )
    if not (template := _TEMPLATES.get(word.lower())):
        job = await place.find(source)
        return [*place.supporting(job), copy_of(job)]
    reference = {"name": name} | ({} if template.namespaced else {"clusterScope": True})
    return [
        {
            "apiVersion": WORKFLOW.api_version,
            "kind": WORKFLOW.kind,
            "metadata": {"generateName": f"{name[:57]}-"},
            "spec": {"workflowTemplateRef": reference},
        }
    ]
