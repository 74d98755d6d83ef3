"""Small CronWorkflows. They run until the faults stop, and are then suspended."""

from random import Random

from framework_ctl.api.resources import JSON
from testbed.crons import cron
from testbed.simulator.draw_pods import sometimes


def draw_cron(random: Random, name: str) -> JSON:
    outcome = {"seconds": random.choice([0, 2, 30]), "exit_code": random.choice([0, 0, 1])}
    spec = {"concurrencyPolicy": random.choice(["Allow", "Forbid", "Replace"])}
    spec |= sometimes(random, 0.3, startingDeadlineSeconds=10)
    spec |= sometimes(random, 0.5, successfulJobsHistoryLimit=0, failedJobsHistoryLimit=0)
    spec |= sometimes(random, 0.3, stopStrategy={"expression": "cronworkflow.succeeded >= 1"})
    return cron("@every 18s", outcome, name=name, **spec)
