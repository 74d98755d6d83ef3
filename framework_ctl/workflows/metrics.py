"""Custom metrics: what a template or a Workflow asks to have measured."""

import math

from framework_ctl.api.times import seconds
from framework_ctl.api.workflow import NodeStatus, NodeType
from framework_ctl.api.workflow_spec import Metrics, Prometheus
from framework_ctl.expressions import when
from framework_ctl.expressions.scope import Scope
from framework_ctl.expressions.tags import render
from framework_ctl.nodes.plan import Notice, Sample
from framework_ctl.workflows.errors import FAULTS, StepError
from framework_ctl.workflows.graph import is_finished
from framework_ctl.workflows.run import Frame, Run
from framework_ctl.workflows.scopes import Layer, output_variables
from states.workflow import COMPLETED


def measure_node(frame: Frame) -> None:
    """Called when the node starts, and when it finishes."""
    node = frame.node
    if frame.template.metrics and node.type != NodeType.SKIPPED:
        attempts = sum(1 for _ in frame.run.graph.members(node, node.name))
        retries = {"retries": str(max(attempts - 1, 0))}
        measure(frame.run, frame.template.metrics, node, Layer(frame.scope, retries))


def measure(run: Run, metrics: Metrics, node: NodeStatus, scope: Scope) -> None:
    """A real-time gauge runs from the start; everything else is measured at the end."""
    began = seconds(node.started_at or run.plan.stamp)
    facts = output_variables(node.outputs) | {
        "status": str(node.phase),
        "duration": f"{seconds(node.finished_at or node.started_at or run.plan.stamp) - began:f}",
        **{
            f"resourcesDuration.{name}": str((node.resources_duration or {}).get(name, 0))
            for name in ("cpu", "memory")
        },
    }
    for metric in metrics.prometheus:
        live = bool(metric.gauge and metric.gauge.realtime) and not is_finished(node)
        try:
            if (live or node.phase in COMPLETED) and when.holds(metric.when, Layer(facts, scope))[0]:
                run.plan.samples.append(_sample(metric, Layer(facts, scope), began if live else None))
        except FAULTS as error:
            run.plan.notices.append(Notice("MetricsError", f"metric {metric.name}: {error}"))


def _sample(metric: Prometheus, scope: Scope, since: float | None) -> Sample:
    source = metric.gauge or metric.histogram or metric.counter
    text = render(source.value, scope) if source else ""
    try:
        value = float(text)
    except ValueError:
        value = math.nan
    if not math.isfinite(value) or (metric.counter and value < 0):
        raise StepError(f"{text[:100]!r} is not a number that it can take")
    operation = (
        (metric.gauge.operation or "Set") if metric.gauge else "Observe" if metric.histogram else "Count"
    )
    labels = {label.key: render(label.value, scope) for label in metric.labels}
    buckets = tuple(metric.histogram.buckets) if metric.histogram else ()
    return Sample(metric.name, render(metric.help, scope), labels, operation, value, buckets, since)
