import math
import subprocess
import sys
from datetime import datetime
from itertools import pairwise
from zoneinfo import ZoneInfo

import pytest
import yaml

from framework_ctl.cli.main import main
from framework_ctl.expressions.schedules import Timetable, parse_schedule
from testbed.crons import cron
from testbed.workflows import pod, workflow


def at(text):
    return int(datetime.fromisoformat(text + "Z").timestamp())


def timetable(*texts, zone=""):
    return Timetable(
        [each for text in texts if (each := parse_schedule(text, zone))], at("2027-01-01T00:00:07")
    )


def ticks(table, moment, count):
    return [moment := int(table.after(moment)) for _ in range(count)]


# 1 January 2027 is a Friday.
@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("*/20 * * * *", "01-01T12:20 01-01T12:40 01-01T13:00"),
        ("5/30 0 ? * ?", "01-02T00:05 01-02T00:35 01-03T00:05"),
        ("  0 9\t* Jan-feb mon,WED ", "01-04T09:00 01-06T09:00 01-11T09:00"),
        ("0 0 2 * MON", "01-02T00:00 01-04T00:00 01-11T00:00"),
        ("0 0 */10 * MON", "01-04T00:00 01-11T00:00 01-18T00:00 01-21T00:00"),
        ("0 0 2,* * MON", "01-04T00:00 01-11T00:00"),
        ("0 0 4 * */3", "01-02T00:00 01-03T00:00 01-04T00:00 01-06T00:00"),
        ("0 0 * * 1/2", "01-04T00:00 01-06T00:00 01-08T00:00 01-11T00:00"),
        ("@daily", "01-02T00:00 01-03T00:00"),
        ("@weekly", "01-03T00:00 01-10T00:00"),
        ("@every 1h30m", "01-01T12:00:07 01-01T13:30:07"),
        ("@every 10ms", "01-01T12:00:01 01-01T12:00:02"),
        ("CRON_TZ=Asia/Tokyo 0 6 * * *", "01-01T21:00 01-02T21:00"),
        ("TZ=Asia/Kolkata @hourly", "01-01T12:30 01-01T13:30"),
    ],
)
def test_the_syntax(text, expected):
    wanted = [at(f"2027-{each}") for each in expected.split()]
    assert ticks(timetable(text), at("2027-01-01T12:00"), len(wanted)) == wanted


def test_a_date_that_never_comes_is_accepted():
    assert timetable("0 0 30 2 *").after(at("2027-01-01T00:00")) == math.inf


def test_the_latest_of_millions_of_ticks():
    table = timetable("* * * * *", "@yearly")
    assert table.latest(at("2027-01-01T00:00"), at("2037-05-05T05:05:59")) == at("2037-05-05T05:05")
    assert table.latest(at("2027-01-01T00:00"), at("2037-05-05T05:06")) == at("2037-05-05T05:06")
    assert table.latest(at("2027-01-01T00:00"), at("2027-01-01T00:00:59")) is None


@pytest.mark.parametrize(
    "zone", ["America/Los_Angeles", "Europe/Berlin", "America/Santiago", "Australia/Lord_Howe"]
)
@pytest.mark.parametrize("time", ["0 0", "30 1", "15 2", "30 23"])
def test_a_daily_schedule_ticks_once_on_each_day_of_a_year(zone, time):
    table = timetable(f"{time} * * *", zone=zone)
    year = ticks(table, at("2027-01-01T00:00"), 366)
    days = [datetime.fromtimestamp(tick, ZoneInfo(zone)).toordinal() for tick in year]
    assert days == list(range(days[0], days[0] + 366))
    for tick, following in pairwise(year):
        assert table.after(tick + 3000) == following


def test_an_hourly_schedule_follows_elapsed_time_through_a_clock_change():
    table = timetable("30 * * * *", zone="America/Los_Angeles")
    for day in ("2027-03-14", "2027-11-07"):
        assert {b - a for a, b in pairwise(ticks(table, at(f"{day}T00:00"), 24))} == {3600}


def write(folder, **spec):
    (folder / "cron.yaml").write_text(yaml.safe_dump(cron("@daily", **spec)))
    return str(folder / "cron.yaml")


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ({"schedules": []}, "needs at least one schedule"),
        (
            {"schedules": ["@daily", "0 0 * * * *"]},
            "schedules[1]: invalid schedule '0 0 * * * *': expected 5",
        ),
        ({"schedules": ["60 * * * *"]}, "bad minute"),
        ({"schedules": ["*/0 * * * *"]}, "bad minute"),
        ({"schedules": [", * * * *"]}, "bad minute"),
        ({"schedules": ["0 5-1 * * *"]}, "bad hour"),
        ({"schedules": ["0 0 L * *"]}, "bad day-of-month"),
        ({"schedules": ["0 0 * * 1#2"]}, "bad day-of-week"),
        ({"schedules": ["0 0 * * 5-7"]}, "Sunday is 0"),
        ({"schedules": ["@dayly"]}, "did you mean @daily?"),
        ({"schedules": ["@every 1d"]}, "invalid duration '1d'"),
        ({"schedules": ["CRON_TZ=Mars/Base @daily"]}, "unknown time zone 'Mars/Base'"),
        ({"schedules": ["CRON_TZ=UTC @daily"], "timezone": "Asia/Tokyo"}, "keep one"),
        ({"schedules": ["@daily"] * 101}, "the limit is 100"),
        ({"schedules": ["1," * 600 + " * * * *"]}, "1,024"),
        ({"timezone": "America"}, "spec.timezone: unknown time zone"),
        ({"concurrencyPolicy": "forbid"}, "Forbid"),
        ({"when": "{{cronworkflow.failed}} >"}, "spec.when: Invalid 'when'"),
        ({"stopStrategy": {"expression": "cronworkflow.faild > 1"}}, "did you mean 'failed'?"),
        ({"stopStrategy": {}}, "needs an expression"),
        ({"workflowMetadata": {"labels": {"a": "b c"}}}, "spec.workflowMetadata.labels.a: a label's value"),
    ],
)
def test_lint_refuses(tmp_path, capsys, spec, message):
    assert main(["lint", write(tmp_path, **spec)]) == 2
    assert message in capsys.readouterr().err


def test_lint_accepts_the_examples(corpus):
    files = [path for path in corpus.glob("argo/cron-*.yaml") if "backfill" not in path.name]
    assert len(files) >= 3
    assert main(["lint", *map(str, files)]) == 0


def test_the_library_is_loaded_only_for_a_cron_workflow(tmp_path):
    (tmp_path / "plain.yaml").write_text(yaml.safe_dump(workflow(pod())))
    script = (
        "import sys, framework_ctl.controller.kinds; from framework_ctl.cli.main import main;"
        "main(['lint', sys.argv[1]]); sys.exit('cronsim' in sys.modules)"
    )
    files = (tmp_path / "plain.yaml", write(tmp_path))
    assert [subprocess.run([sys.executable, "-c", script, file]).returncode for file in files] == [0, 1]
