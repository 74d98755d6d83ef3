"""Reports in a real browser, offline. REPORT_SCREENSHOTS names a folder for pictures of them."""

import asyncio
import os
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from framework_ctl.api.resources import WORKFLOW
from framework_ctl.cli.jobs.view import view_of
from framework_ctl.cli.reporting.history import critical_path, graph_of
from framework_ctl.cli.reporting.page import page as write_page
from framework_ctl.local.store import Store
from framework_ctl.sdk import Stub, simulate
from testbed import workflows as w
from tests.cli.commands import chain, framework, role, step

MARKUP = '</pre></title></svg><script>document.title="x"</script><img src=x>&amp;"'


@pytest.fixture(scope="module")
def browser():
    """Playwright keeps a loop running in its thread, so it gets a thread of its own."""
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on PATH")
    from playwright.sync_api import sync_playwright

    flags = [
        "--disable-gpu",
        "--disable-quic",
        "--disable-background-networking",
        "--disable-component-update",
    ]
    with ThreadPoolExecutor(1) as thread:
        driver = thread.submit(lambda: sync_playwright().start()).result()
        try:
            launched = thread.submit(driver.chromium.launch, executable_path=chromium, args=flags).result()
            yield lambda work: thread.submit(work, launched).result()
        finally:
            thread.submit(driver.stop).result()


@pytest.fixture
def opened(browser):
    """`@opened(file)` runs a function on the page, which must ask for nothing but itself."""

    def visit(file, look, launched):
        page, asked = launched.new_page(offline=True, viewport={"width": 1200, "height": 1000}), []
        page.set_default_timeout(120_000)
        page.on("request", lambda request: asked.append(request.url))
        page.goto(file.as_uri())
        if folder := os.environ.get("REPORT_SCREENSHOTS"):
            page.screenshot(path=f"{folder}/{file.stem}.png")
        look(page)
        assert asked == [file.as_uri()]
        page.close()

    return lambda file: lambda look: browser(lambda launched: visit(file, look, launched))


def texts(page, selector):
    return page.locator(selector).all_text_contents()


def path_of(result):
    graph = graph_of(view_of(result.raw), [])
    return [graph[key].row.name for key in critical_path(graph) if graph[key].row]


def written(result, file):
    file.write_text(asyncio.run(write_page(Store(), view_of(result.raw), "in a test")))
    return file


def test_the_critical_path_follows_retries_branches_and_the_exit_handler(opened, tmp_path):
    tasks = [
        w.step("first"),
        w.step("quick", depends="first"),
        w.step("flaky", "flaky", depends="first"),
        w.step("long", "slow", depends="first"),
        w.step("never", depends="quick.Failed"),
        w.step("last", "inner", depends="quick && flaky && long"),
    ]
    flaky = w.pod("flaky", retryStrategy={"limit": 2, "backoff": {"duration": "60"}})
    inner = w.steps([w.step("a"), w.step("b", "slow")], [w.step("c"), w.step("d", "slow")], name="inner")
    stubs = {
        "say": Stub(seconds=20),
        "slow": Stub(seconds=100),
        "flaky": [Stub(exit_code=1, seconds=30), Stub(seconds=50)],
    }
    result = simulate(w.workflow(w.dag(*tasks), flaky, inner, onExit="say"), stubs=stubs)
    assert path_of(result) == ["first", "flaky(0)", "flaky(1)", "b", "d", "onExit"]

    @opened(written(result, tmp_path / "branches.html"))
    def _(page):
        assert texts(page, "#critical-path a") == path_of(result)
        bars = {
            name: page.locator(f"details:has(.name:text-is('{name}')) .bar")
            for name in ("flaky(0)", "flaky(1)", "long")
        }
        failed, retried, long = (bar.bounding_box() for bar in bars.values())
        assert failed["x"] + failed["width"] < retried["x"]
        assert long["width"] == pytest.approx(2 * retried["width"], rel=0.1)
        colours = [bar.evaluate("bar => getComputedStyle(bar).backgroundColor") for bar in bars.values()]
        assert colours[0] != colours[1] == colours[2]
        page.click("svg a.Failed")
        assert "exit code 1" in page.inner_text("details[open]")


def test_two_thousand_nodes(opened, tmp_path):
    fan = w.step("part", "part", "{{item}}", withSequence={"count": "2000"})
    job = w.workflow(w.steps(w.step("split"), fan, w.step("join")), w.pod("part"))

    def part(call):
        number = int(call.inputs["text"])
        return Stub(seconds=900 if number == 1234 else 60 + number % 7 * 60)

    @opened(written(simulate(job, stubs={"say": Stub(seconds=60), "part": part}), tmp_path / "large.html"))
    def _(page):
        assert page.locator("svg a").count() == page.locator(".bar").count() == 2002
        assert texts(page, "#critical-path a") == ["split", "part(1234:1234)", "join"]
        assert page.evaluate("document.documentElement.scrollWidth") <= 1200


def test_users_text_stays_text(ctl, opened):
    env = {"env": [{"name": "TEXT", "value": MARKUP}, {"name": "KEY", "value": "hunter2"}]}
    say, fail = (
        step("say", 'printf "%s\\033" "$TEXT" > /tmp/out', outputs=w.from_file()),
        step("fail", 'echo "$TEXT"; exit 1'),
    )
    for template in (say, fail):
        template["container"] |= env
    job = chain("hostile", say, fail)
    job["spec"]["templates"][0]["steps"][1][0]["withItems"] = ["<b>&</b>"]
    ctl("run", ctl.file(job), code=1)
    assert "on this machine is in hostile.html" in ctl("report", "hostile").stdout

    @opened(ctl.folder / "hostile.html")
    def _(page):
        assert page.title() == "workflow/hostile: Failed"
        assert page.locator("script, img, b").count() == 0
        assert MARKUP in page.inner_text(".cause")
        assert MARKUP + "\\x1b" in texts(page, "dd")
        assert texts(page, "#errors a") == ["fail(0:<b>&</b>)"]
        assert "hunter2" not in page.content()


def test_a_framework_shows_each_attempt(ctl, opened):
    flaky = role(
        "train", 'sleep 1; [ "$FC_TASK_INDEX" = 0 -o "$FC_TASK_ATTEMPT_ID" = 2 ]', count=2, retries=2
    )
    flaky["dependsOn"] = [{"name": "prepare", "status": "Complete"}]
    ctl("run", ctl.file(framework("roles", role("prepare", "sleep 1"), flaky)))
    ctl("report", "@latest", "--file", "roles.html")

    @opened(ctl.folder / "roles.html")
    def _(page):
        assert texts(page, "#critical-path a") == ["prepare-0", "train-1(0)", "train-1(1)", "train-1(2)"]
        assert page.locator(".Retried .bar").count() == 2


async def test_a_job_on_a_cluster_that_has_not_started(ctl, kube, kubeconfig, namespace):
    job = w.workflow(w.pod())
    await kube.create(WORKFLOW, job | {"metadata": {"name": "wf", "namespace": namespace}})
    page = ctl("report", "wf", "--kubeconfig", kubeconfig, "--file", "-").stdout
    assert "Nothing has started" in page
    assert "on the cluster" in page
