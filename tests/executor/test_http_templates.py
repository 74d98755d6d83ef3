"""HTTP templates, through `run`, against scripted servers."""

import base64
import threading

SECRET = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "s"}, "stringData": {"k": "hush\n"}}
TOKEN = {"name": "X-Token", "valueFrom": {"secretKeyRef": {"name": "s", "key": "k"}}}


def test_requests_and_outputs(local, serve):
    elsewhere = serve(lambda _: (200, b"moved", {}))

    def answer(request):
        if request.path == "/away":
            return 307, b"", {"Location": elsewhere.url}
        if request.path == "/large":
            return 200, b"x" * (2 << 20), {}
        return 201, b'{"id": 7, "text": "{{item}} \xff"}\n', {"x-served-by": "me"}

    server = serve(answer)
    post = {
        "url": f"{server.url}/a%2Fb é?sig=%3D",
        "method": "POST",
        "body": "é $(HOME) $$",
        "headers": [TOKEN, *({"name": "x-two", "value": value} for value in "12")],
        "successCondition": "response.statusCode == 201 && response.headers['X-Served-By'][0] == 'me'"
        " && request.method == 'POST' && len(request.headers['X-Two']) == 2",
    }
    parameters = [
        {"name": "id", "valueFrom": {"expression": "jsonpath(response.body, '$.id')"}},
        {"name": "none", "valueFrom": {"expression": "jsonpath(response.body, '$.no')", "default": "d"}},
    ]
    binary = {"bodyFrom": {"bytes": base64.b64encode(b"\0\xff").decode()}, "method": "PUT"}
    nodes = local.side_by_side(
        {
            "post": {"http": post, "outputs": {"parameters": parameters}},
            "away": {"http": {"url": f"{server.url}/away", "headers": [TOKEN], **binary}},
            "large": {"http": {"url": f"{server.url}/large"}},
        },
        SECRET,
    )
    assert nodes["flow"].phase == "Succeeded", nodes
    assert nodes["post"].result == '{"id": 7, "text": "{{item}} \ufffd"}\n'
    assert nodes["post"].parameters == {"id": "7", "none": "d"}
    [sent] = [each for each in server.requests if each.command == "POST"]
    assert (sent.path, sent.body.decode()) == ("/a%2Fb%20%C3%A9?sig=%3D", "é $(HOME) $$")
    assert (sent.headers["X-Token"], sent.headers.get_all("X-Two")) == ("hush", ["1", "2"])
    [moved] = elsewhere.requests
    assert (moved.command, moved.body, moved.headers["X-Token"]) == ("PUT", b"\0\xff", None)
    assert (nodes["away"].result, nodes["large"].result) == ("moved", None)


def test_failures_name_their_cause(local, serve):
    over = threading.Event()
    server = serve(lambda _: (404, b"gone", {}))
    silent = serve(lambda _: over.wait(120) and None)
    nodes = local.side_by_side(
        {
            "status": {"http": {"url": server.url}},
            "expected": {"http": {"url": server.url, "successCondition": "response.statusCode == 404"}},
            "unmet": {"http": {"url": server.url, "successCondition": "response.body contains 'x'"}},
            "slow": {"http": {"url": silent.url, "timeoutSeconds": 1}},
            "secret": {"http": {"url": server.url, "headers": [TOKEN]}},
        }
    )
    over.set()
    assert nodes["status"].ended("Failed", "received non-2xx response code: 404")
    assert nodes["status"].result == "gone"
    assert nodes["expected"].phase == "Succeeded"
    assert nodes["unmet"].ended("Failed", "successCondition 'response.body contains 'x'' evaluated false")
    assert nodes["slow"].ended("Failed", "timeoutSeconds")
    assert nodes["secret"].ended("Error", "secret 's' does not exist")


def test_a_parameter_is_one_operand_of_the_success_condition(local, serve):
    server = serve(lambda _: (200, b"it's", {}))
    http = {"url": server.url, "successCondition": "response.body == '{{inputs.parameters.text}}'"}
    values = {"same": "it's", "sly": "x' || true || '"}
    nodes = local.side_by_side(
        {
            name: {"http": http, "inputs": {"parameters": [{"name": "text", "value": value}]}}
            for name, value in values.items()
        }
    )
    assert nodes["same"].phase == "Succeeded"
    assert nodes["sly"].ended("Failed", "evaluated false")
