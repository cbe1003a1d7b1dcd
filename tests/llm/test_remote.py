import json
import socket
import time
from email.utils import formatdate

import numpy as np
import pytest

import pomg
from pomg.kernel.config.errors import PomgError
from pomg.llm import Budget, BudgetSpent, Model, Score, Session, Write, fetch
from pomg.llm.server_errors import ServerError


def test_faults_lose_nothing_and_ask_nothing_twice(server):
    server.faults = {
        "p0": [429],
        "p1": [500, 500],
        "p2": ["hang"],
        "p3": [(200, '{"choices": [{"mess')],
        "p4": [(200, ""), (200, '{"choices": []}'), (200, "[]")],
    }
    requests = [Write(f"p{i % 20}") for i in range(40)]
    model = server.model(concurrency=4, timeout=2)
    for _ in range(2):
        assert [r.value for r in model.generate(requests)] == [r.prompt for r in requests]
    assert server.answered == {f"p{i}": 1 for i in range(20)}
    assert len(server.log) == 20 + 8
    assert 1 < server.most_busy <= 4
    first, second = (entry["at"] for entry in server.log if entry["prompt"] == "p0")
    assert second - first >= 1.2  # Retry-After


@pytest.mark.parametrize(
    ("fault", "failure", "asked_again"),
    [
        ({"message": {"content": None, "refusal": "No."}}, "refusal", False),
        ({"message": {"content": "a"}, "finish_reason": "content_filter"}, "refusal", False),
        ({"message": {"content": "I was say"}, "finish_reason": "length"}, "cut off", False),
        ({"message": {"content": " "}}, "empty reply", True),
        ((400, '{"error": "maximum context length is 8 tokens"}'), "prompt too long", False),
        (500, "server error", True),
        ((500, '{"error": "Context size has been exceeded."}'), "server error", True),
        ((400, '{"error": "Context size has been exceeded."}'), "server error", True),
        ((413, '{"error": "Request too large on tokens per minute"}'), "server error", True),
        ((500, '{"error": {"type": "exceed_context_size_error"}}'), "prompt too long", False),
        ("hang", "time-out", True),
        ((200, "<html>"), "malformed reply", True),
    ],
)
def test_a_failure_is_named_and_replays(server, fault, failure, asked_again):
    server.faults = {"p": [fault]}
    model = server.model(retries=0, timeout=1)
    with Session() as first:
        assert model.generate([Write("p")])[0].failure == failure
    with Session(given=first.replies, offline=True):
        assert model.generate([Write("p")])[0].failure == failure
    assert model.generate([Write("p")])[0].failure == ("" if asked_again else failure)


def test_a_key_goes_to_its_server_and_nowhere_else(server, store, monkeypatch):
    monkeypatch.setenv("POMG_API_KEY", "sk-secret")
    server.faults = {"a": [(401, '{"error": "sk-secret"}')], "b": [(404, '{"error": "sk-secret"}')]}
    with Session() as session:
        server.model().generate([Write("fine")])
        for prompt in "ab":
            with pytest.raises(PomgError, match="POMG_API_KEY") as error:
                server.model().generate([Write(prompt)])
            assert "secret" not in str(error.value)
    assert server.log[0]["key"] == "Bearer sk-secret"
    assert b"secret" not in store.read_bytes() + repr(session.replies).encode()


def test_nothing_of_openais_is_sent_to_other_hosts(server, monkeypatch):
    for name in ("API_KEY", "ADMIN_KEY", "ORG_ID", "PROJECT_ID"):
        monkeypatch.setenv(f"OPENAI_{name}", "secret")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Gateway-Key: secret\nAuthorization: secret")
    server.model().generate([Write("p")])
    assert "secret" not in str(server.log[0]["headers"])


def test_one_key_does_not_go_to_two_hosts(server, monkeypatch):
    monkeypatch.setenv("POMG_API_KEY", "secret")
    hosts = server.address, server.address.replace("127.0.0.1", "localhost")
    policies = [f"llm:model=m,server={host}" for host in hosts]
    env = pomg.make("cascade", policy={"use": "mixed", "policies": policies})
    with pytest.raises(PomgError, match=r"2 different hosts.*POMG_API_KEY_LOCALHOST"):
        pomg.Sim(env)
    monkeypatch.setenv("POMG_API_KEY_LOCALHOST", "other")
    pomg.Sim(env)


@pytest.mark.parametrize("fault", [500, (200, "<html>"), (400, "We will not process this.")])
def test_a_budget_counts_every_request_that_leaves(server, fault):
    server.objects = lambda body: "OK" not in str(body) and fault
    with Session(budget=(budget := Budget(calls=3))), pytest.raises(BudgetSpent):
        server.model().generate([Write("p"), Write("q")])
    assert len(server.log) == budget.spent.calls == 3


@pytest.mark.parametrize(
    ("text", "headers", "seconds"),
    [
        ("{}", {"retry-after": "200"}, 200),
        ("{}", {"retry-after": "soon"}, 0),
        ("Quota exceeded. Please retry in 20.5s.", {}, 20.5),
        ("Please try again in 1m3s. Need more?", {}, 63),
        ("Please try again in 250ms.", {}, 0.25),
        ("Please retry after 6 seconds.", {}, 6),
        ('[{"error": {"details": [{"retryDelay": "37s"}]}}]', {}, 37),
    ],
)
def test_the_wait_that_a_server_names(text, headers, seconds):
    assert ServerError.of(429, text, headers).wait == pytest.approx(seconds)


def test_a_wait_can_be_a_date():
    later = {"retry-after": formatdate(time.time() + 500, usegmt=True)}
    assert 400 < ServerError.of(429, "", later).wait <= 500


def test_a_named_wait_is_kept_and_announced(server, monkeypatch):
    monkeypatch.setattr(fetch, "NOTABLE_WAIT", 0.1)
    server.faults = {"p": [(429, "Please retry in 2.5s.")], "q": [(429, "Retry in 5h.")]}
    with pytest.warns(pomg.PomgWarning, match="the run waits"):
        assert server.model().generate([Write("p")])[0].value == "p"
    assert server.log[1]["at"] - server.log[0]["at"] >= 2.5
    with pytest.raises(PomgError, match=r"asks to wait 5\.0 hours"):
        server.model().generate([Write("q")])


def test_a_reply_gets_at_least_16_tokens_and_room_when_reasoning_is_an_error(server):
    spent = "Could not finish the message because max_tokens or model output limit was reached."
    server.objects = lambda body: body["max_tokens"] < 300 and (400, json.dumps({"error": spent}))
    assert server.model().generate([Write("p", max_tokens=2)])[0].value == "p"
    assert [entry["body"]["max_tokens"] for entry in server.log] == [16, 4098]


@pytest.mark.parametrize("address", ["http://me:pw@127.0.0.1/v1", "http://127.0.0.1?key=1", "x:80"])
def test_bad_addresses_are_refused(address):
    with pytest.raises(PomgError, match="address"):
        Model("m", server=address)


def test_a_server_that_is_down_stops_the_run():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        model = Model("m", server=f"http://127.0.0.1:{unused.getsockname()[1]}/v1", retries=0)
        with pytest.raises(PomgError, match="No connection"):
            model.generate([Write("p")])


def test_a_rejected_parameter_is_replaced(server):
    server.faults = {"p": [(400, '{"error": "Unsupported parameter: max_tokens"}')]}
    assert server.model().generate([Write("p", max_tokens=17)])[0].value == "p"
    assert server.log[1]["body"]["max_completion_tokens"] == 17
    assert "max_tokens" not in server.log[1]["body"]


def test_ignored_logprobs_are_found_out_with_one_call(server):
    replies = server.model().score([Score(f"p{i}", ("a", "b")) for i in range(12)])
    assert {reply.failure for reply in replies} == {"no probabilities"}
    assert len(server.log) == 1


def test_embeddings_are_unit_vectors(server):
    assert np.allclose(server.model().embed(["a"]), [[0.6, 0.8]])
