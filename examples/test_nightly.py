"""Tests a pipeline with no container and no waiting: `pytest examples/test_nightly.py`."""

from pathlib import Path

from framework_ctl.sdk import Call, Stub, simulate

NIGHTLY = Path(__file__).with_name("nightly.yaml")
HOUR = 3600


def test_it_waits_out_an_outage():
    def train(call: Call) -> Stub:
        assert call.inputs == {"rows": "500"}
        assert call.time > HOUR
        return Stub(parameters={"accuracy": "0.95"}, seconds=4 * HOUR)

    fetch = [Stub(exit_code=1), Stub(result="500")]
    result = simulate(NIGHTLY, stubs={"fetch": fetch, "train": train, "publish": Stub()}).check()

    assert result.outputs == {"accuracy": "0.95"}
    assert result.step("fetch").retries == 1
    assert result.step("publish").phase == "Succeeded"
    assert 5 * HOUR < result.seconds < 5 * HOUR + 60


def test_a_poor_model_is_not_published():
    result = simulate(NIGHTLY, stubs={"fetch": Stub("500"), "train": Stub(parameters={"accuracy": "0.5"})})

    assert result.succeeded
    assert result.step("publish").phase == "Skipped"


def test_it_gives_up_after_three_attempts():
    result = simulate(NIGHTLY, stubs={"fetch": Stub(exit_code=1)})

    assert result.phase == "Failed"
    assert result.step("fetch").retries == 2
