"""`framework-ctl install`: puts the resource definitions, permissions and the controller in a cluster."""

import argparse
import asyncio
import re

from framework_ctl.api.config import Config
from framework_ctl.api.crds import definitions
from framework_ctl.api.documents import Unreadable, read_documents
from framework_ctl.api.errors import InvalidObject
from framework_ctl.api.parsing import dump, parse
from framework_ctl.api.resources import CONFIG_MAP, FRAMEWORK, JSON, WORKFLOW
from framework_ctl.cli.config import keeps_snapshots, load_config
from framework_ctl.cli.errors import BadInput, Refused
from framework_ctl.cli.installing import applying, rbac
from framework_ctl.cli.installing.objects import CONFIG_FILE, MANAGED_BY, as_yaml, installation
from framework_ctl.cluster.protocol import Cluster, find
from framework_ctl.controller.scope import Scope
lazy from framework_ctl.cluster.kubernetes import connect


def configure(parser: argparse.ArgumentParser) -> None:
    add, switch = parser.add_argument, argparse.BooleanOptionalAction
    add("--image", help="the image that the Dockerfile builds; required unless --crds-only")
    add("-n", "--namespace", type=_name, default="framework-ctl", help="where the controller's pods go")
    add("--namespaced", action="store_true", help="manage only that namespace, with rights only there")
    add("--name", type=_name, default="framework-ctl", help="the name of the Deployment and its belongings")
    add("--config", metavar="FILE", help="the controller's configuration; default: the one that is installed")
    add("--kinds", metavar="KIND,...", help="run only some of Framework, Workflow and CronWorkflow")
    add(
        "--job-namespace",
        type=_name,
        action="append",
        default=[],
        metavar="NAME",
        help="give its default service account the executor's and the barrier's roles; may be repeated",
    )
    add("--crds", action=switch, default=True, help="install the resource definitions (default)")
    add("--crds-only", action="store_true", help="install only the resource definitions")
    add(
        "--cluster-role",
        action=switch,
        default=True,
        help="let a controller of one namespace read ClusterWorkflowTemplates and others' Leases (default)",
    )
    add("--take-over", action="store_true", help="replace the definition of a stopped FrameworkController")
    add("--print", action="store_true", help="print the YAML and contact no cluster")
    add("--kubeconfig", metavar="FILE", help="default: $KUBECONFIG, or ~/.kube/config")
    add("--context", metavar="NAME", help="default: the kubeconfig's current context")


def _name(text: str) -> str:
    if not re.fullmatch(r"[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?", text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a name of lower-case letters, digits and '-'")
    return text


def run(args: argparse.Namespace) -> int:
    if not (args.image or args.crds_only):
        raise BadInput("name the image that the Dockerfile builds with --image, or add --crds-only")
    if args.crds_only and not args.crds:
        raise BadInput("--crds-only with --no-crds leaves nothing to install")
    # A pod's name starts with this one, and is cut short past 63 characters.
    if len(args.name) > 45:
        raise BadInput("--name may have at most 45 characters")
    given = dump(loaded := load_config(args.config))
    if keeps_snapshots(args.config):
        # The file has another name in the pod.
        given["logObjectSnapshot"] = loaded.log_object_snapshot.spelt_out(default=True)
    given |= {"kinds": args.kinds.split(",")} if args.kinds is not None else {}
    given |= {"namespace": args.namespace} if args.namespaced else {}
    config = parse(Config, given)
    if config.kube_config_file_path and not args.crds_only:
        raise BadInput("kubeConfigFilePath: a pod has no such file, and uses its service account; remove it")
    if args.print:
        print(as_yaml(_objects(args, config)), end="")
    else:
        asyncio.run(_install(args, config))
    return 0


def _objects(args: argparse.Namespace, config: Config) -> list[JSON]:
    needed = rbac.definitions_for(config.chosen_kinds) if args.crds else set()
    objects = [each for each in definitions() if each["spec"]["names"]["kind"] in needed]
    if args.crds_only:
        return objects
    if args.cluster_role:
        objects.append({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": args.namespace}})
    elif not config.namespace:
        raise BadInput("a controller of all namespaces needs cluster roles; add --namespaced")
    return objects + installation(
        args.name, args.namespace, args.image, config, args.job_namespace, args.cluster_role
    )


async def _install(args: argparse.Namespace, config: Config) -> None:
    async with connect(args.kubeconfig, args.context) as cluster:
        if not args.crds_only:
            config = await _over_installed(cluster, args, config)
            scope = Scope.of(config, config.namespace)
            await applying.check_rivals(cluster, scope, args.namespace, args.name, config.ignore_controllers)
        objects, frameworks = _objects(args, config), FRAMEWORK.kind in config.chosen_kinds
        if frameworks and args.crds:
            await applying.check_definition(cluster, args.take_over, config.ignore_controllers)
        await applying.check_names(cluster, objects)
        async for outcome in applying.apply(cluster, objects, frameworks):
            print(outcome, flush=True)
    if args.crds_only:
        return
    print(f"\nThe controller runs {Scope.of(config, config.namespace)}. To wait for it:")
    print(f"  kubectl --namespace {args.namespace} rollout status deployment/{args.name}")
    if WORKFLOW.kind in config.chosen_kinds and not (args.job_namespace or config.namespace):
        print("Steps with outputs need a role in their namespace: --job-namespace NAME grants it.")


async def _over_installed(cluster: Cluster, args: argparse.Namespace, config: Config) -> Config:
    """Leaving out an option never loses the configuration, or widens what the controller runs."""
    found = await find(cluster, CONFIG_MAP, args.namespace, args.name)
    if not found or MANAGED_BY not in found["metadata"].get("labels", ()):
        return config
    try:
        documents = read_documents(found.get("data", {}).get(CONFIG_FILE, "").encode())
        installed = dump(parse(Config, documents[0].value if documents else {}))
    except (Unreadable, InvalidObject) as error:
        if args.config:
            return config
        raise Refused(f"the installed configuration is invalid, so give one with --config: {error}") from None
    if config.namespace not in ("", managed := installed.get("namespace", "")):
        raise Refused(f"{args.name} is installed for {managed or 'all namespaces'}; remove it to change that")
    scope = {key: installed[key] for key in ("namespace", "kinds", "instanceID") if key in installed}
    return parse(Config, (scope if args.config else installed) | dump(config))
