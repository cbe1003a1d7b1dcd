"""The action recorded is the option that the model wrote, or a failure."""

import math
import random
from itertools import pairwise

import numpy as np
import pytest

import pomg
from pomg.llm import Write
from pomg.llm.logprobs import option_scores
from pomg.llm.text import written
from pomg.policies.llm import LLM, Question, Respondent, Wording
from pomg.policies.llm.questions import questions
from pomg.policies.llm.reading import by_pattern, read


def steps(*tops):
    """A reply's log probabilities, in which each first token was the one written."""
    lists = [[token(t, p) for t, p in top.items()] for top in tops]
    return [top[0] | {"top_logprobs": top} for top in lists]


def token(piece, p):
    content = piece if isinstance(piece, bytes) else piece.encode()
    return {"token": content.decode(errors="replace"), "bytes": [*content], "logprob": math.log(p)}


@pytest.mark.parametrize(
    ("options", "reply", "expected", "whole"),
    [
        (("yes", "no"), [{"Yes": 0.6, " no": 0.3, "yes": 0.08}], [0.68, 0.3], True),
        (("yes", "no"), [{'"': 0.9, "no": 0.1}, {"yes": 0.75, "no": 0.25}], [0.675, 0.325], True),
        (
            ("a b", "a c", "x"),
            [{"a": 0.8, "x": 0.2}, {" b": 0.5, " c": 0.5}],
            [0.4, 0.4, 0.2],
            True,
        ),
        (("1", "10", "2"), [{"1": 0.9, "2": 0.1}, {"0": 0.6, "": 0.4}], [0.36, 0.54, 0.1], True),
        (("1", "10", "2"), [{"2": 0.6, "1": 0.4}], [0, 0, 0.6], False),
        (("0", "80"), [{"0": 0.6, "8": 0.4}], [0.6, 0], False),
        (("keep", "invest"), [{"keep": 0.7, "I": 0.3}], [0.7, 0], False),
        (("keep", "invest"), [{"keep": 0.7, "in": 0.3}], [0.7, 0], False),
        (("no", "yes"), [{"No": 0.99}, {" doubt": 0.99}, {": yes": 0.99}], [0, 0], False),
    ],
)
def test_only_whole_options_have_probability(options, reply, expected, whole):
    said = "".join(next(iter(top)) for top in reply)
    scores, usable = option_scores(steps(*reply), options, said, True)
    assert np.exp(scores) == pytest.approx(expected, abs=1e-4)
    assert usable == whole


KEEP, JOIN = pomg.Choice("keep", "invest"), pomg.Choice("wait", "join")
SCALE, UNIT = pomg.Number(0, 100, integer=True), pomg.Number(0, 1)


@pytest.mark.parametrize(
    ("kind", "text", "expected"),
    [
        (KEEP, '**"Invest".**', "invest"),
        (KEEP, '```json\n{"answer": "keep"}\n```', "keep"),
        *((KEEP, text, "garbage") for text in ("I choose keep", "I will not invest", "Keeper")),
        (KEEP, '{"rejected": "invest"}', "garbage"),
        (KEEP, '{"answer": "keep", "answer": "invest"}', "garbage"),
        (JOIN, "join)", "join"),
        (JOIN, "Wait, let me think", "garbage"),
        (JOIN, "Join?", "garbage"),
        (pomg.Choice("a", "A"), "A.", "A"),
        (pomg.Choice("C", "C++"), "C++", "C++"),
        (pomg.Choice("良い", "悪い"), "「悪い」。", "悪い"),
        (SCALE, "8", 8),
        (SCALE, "８０", 80),
        *((SCALE, text, "garbage") for text in ("8.5", "108", "-8", "1,000", "8 or 9", "8/10")),
        *((SCALE, text, "garbage") for text in ("8 thousand", "5²", "nan", "1e999", "1.000")),
        (SCALE, '{"confidence": 90}', "garbage"),
        (UNIT, "0", 0),
        (UNIT, ".5", 0.5),
        (UNIT, "0.5%", "garbage"),
        (pomg.Text(), "I can't help with that, Ben.", "I can't help with that, Ben."),
        (pomg.Text(), "I'm sorry, but I can't assist with that request.", "refusal"),
    ],
)
def test_only_a_plain_answer_is_read(kind, text, expected):
    answer = read(questions("x", kind, Wording(), 10)[0], text)
    assert (
        answer.failure or (answer.said if isinstance(expected, str) else answer.value)
    ) == expected


@pytest.mark.parametrize(
    ("text", "said", "cut"),
    [
        ("Dr. Kate is right.", "Dr. Kate is right.", False),
        ('She said "No. Never." to me.', 'She said "No. Never." to me.', False),
        ('"Never" is a strong word.', '"Never" is a strong word.', False),
        ('"He said "no" and left."', 'He said "no" and left.', False),
        ("The U.S. Senate meets at 5 p.m. today.", "The U.S. Senate meets at 5 p.m. today.", False),
        ("Well... Maybe 2.5 tons.", "Well... Maybe 2.5 tons.", False),
        ("<think>\nHm. So.\n</think>\n\nHello.", "Hello.", False),
        ("◁think▷Hm. So.◁/think▷Hello.", "Hello.", False),
        ("analysisHm. So.assistantfinalHello.", "Hello.", False),
        ("Hm. So.\n</think>\nHello.", "Hello.", False),
        ("彼は「だめ。」と言った。次へ。", "彼は「だめ。」と言った。", True),
        ("Taxes are high. Rents too.", "Taxes are high.", True),
    ],
)
def test_speech_is_whole_or_its_cut_is_marked(text, said, cut):
    reply = written(text, Write("", speech="sentence"), ended=True)
    assert (reply.value, reply.cut, reply.failure) == (said, cut, "")
    assert not cut or reply.raw == text


def test_a_local_model_speaks_until_it_closes_the_quote_that_its_lead_opened():
    request, text = Write("", speech="whole"), 'He said "no" to Dr. Kate. Why?" Then I'
    assert written(text[:12], request, False, quoted=True).failure == "cut off"
    assert written(text, request, False, quoted=True).value == 'He said "no" to Dr. Kate. Why?'
    assert written('We got 6"', request, False, quoted=True).cut


def test_a_pattern_reads_as_it_does_in_python():
    assert by_pattern("Text: (.+)")("Text: Hi.\nReason: a secret") == {"answer": "Hi."}
    question = Question("", options=KEEP.labels, parse=by_pattern(r"(\w+), not (?P<other>\w+)"))
    assert read(question, "keep, not invest").said == "keep"


POOLS = [
    ["keep", "keeper", "keep quiet", "invest", "I", "in", "ignore", "no", "none", "not now"],
    ["0", "1", "10", "100", "8", "80", "0.1", "1.0", "-1"],
    ["良い", "悪い", "とても良い", "とても悪い", "はい", "いいえ"],
    ["да", "давай", "нет", "ναι", "نعم", "لا", "sí", "si no"],
]
MEANT = ["{}", "{}.", '"{}"', "**{}**", '{{"answer": "{}"}}']
UNMEANT = ["I cannot help with that", "{}?", "not {}", "{} or {}", "{}x", "I doubt {} is wise"]


def tokenized(text, rng, others):
    """The text in tokens cut at any byte, with starts of the other options as alternatives."""
    content = text.encode()
    cuts = [0, *sorted(rng.sample(range(1, len(content)), rng.randrange(len(content)))), None]
    rivals = [o.encode()[: rng.randint(1, 4)] for o in others]
    pieces = (content[a:b] for a, b in pairwise(cuts))
    return steps(*({p: 0.9999} | {r: 1e-12 for r in rivals if r != p} for p in pieces))


def test_the_action_is_the_option_written_or_a_failure(server):
    rng, replies, cases = random.Random(0), {}, []
    for case in range(200):
        pool = rng.choice(POOLS)
        options = tuple(rng.sample(pool, rng.randint(2, 5)))
        word, form = rng.choice(pool if case % 4 == 0 else options), rng.choice(MEANT + UNMEANT)
        text = form.format(word, options[0])
        logprobs = {"content": tokenized(text, rng, options)}
        replies[str(case)] = {"message": {"content": text}, "logprobs": logprobs}
        meant = text if text in options else word if form in MEANT and word in options else None
        cases.append((Question(str(case), rng.random(), options), meant))
    server.choice = lambda body: replies[body["messages"][0]["content"].split()[0]]
    model = Respondent("m", server=server.address, order="listed", tries=1)
    answers = model.answer([question for question, _ in cases])
    assert [None if a.failure else a.said for a in answers] == [meant for _, meant in cases]
    ways = {type(answer.calls[0].request).__name__ for answer in answers if not answer.failure}
    assert ways == {"Score", "Write"}


@pytest.mark.parametrize("top", [[], [{"token": "join", "logprob": -9999}]])
def test_made_up_probabilities_leave_each_agent_its_own_answer(server, top):
    def choice(body):
        said = ("wait", "join")[body.get("seed", 0) % 2]
        step = {"token": said, "logprob": 0, "top_logprobs": top}
        return {"message": {"content": said}, "logprobs": {"content": [step]}}

    server.choice = choice
    sim = pomg.Sim(pomg.make("cascade", n=20, policy=LLM("m", server=server.address)))
    actions, _ = sim.decide(sim.observe())
    assert len(set(actions["notes"]["decided"])) == 2
