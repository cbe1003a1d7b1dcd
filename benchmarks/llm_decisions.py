"""Decisions per CPU second: scoring against one `generate` call per agent, with a cold store.

python benchmarks/llm_decisions.py [MODEL] [AGENTS]
"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

import pomg
from pomg.llm import Score, Session, local
from pomg.policies.llm import LLM

NAME = sys.argv[1] if len(sys.argv) > 1 else "HuggingFaceTB/SmolLM2-360M-Instruct"
AGENTS = int(sys.argv[2]) if len(sys.argv) > 2 else 64
RUMOR = f"{Path(__file__).parents[1]}/examples/prompts/rumor.py:FinedRumor"
CHECKED = 8  # prompts that are also scored by a plain forward pass
tokenizer = AutoTokenizer.from_pretrained(NAME)


def ages(ids, rng):
    return {"age": 18 + ids}


def decide(policy, **settings):
    """One turn of everyone, with nothing stored or kept: its CPU time, and its requests."""
    sim = pomg.Sim(pomg.make(RUMOR, n=AGENTS, policy=policy, **settings))
    obs = sim.observe()
    obs.feed["rumor"]  # so that compiling the feed is not timed
    local.load.cache_clear()
    with tempfile.TemporaryDirectory() as folder, Session(store=f"{folder}/store", log=[]) as s:
        policy.score([Score("Load the weights.", ("a", "b"))])
        start = time.process_time()
        sim.decide(obs)
        return time.process_time() - start, [(request, reply) for _, request, reply in s.log[1:]]


def generate_each(model, texts):
    """The cheapest use of `generate`: greedy, and stopped at the answer's closing quote."""
    quotes = [i for token, i in tokenizer.get_vocab().items() if '"' in token]
    options = {"max_new_tokens": 8, "do_sample": False, "eos_token_id": quotes}
    model.generate(**tokenizer("Warm up.", return_tensors="pt"), **options)
    start = time.process_time()
    for text in texts:
        model.generate(**tokenizer(text, return_tensors="pt"), **options)
    return time.process_time() - start


@torch.inference_mode()
def plain_scores(model, text, options):
    start, scores = len(tokenizer(text).input_ids), []
    for option in options:
        ids = tokenizer(text + option).input_ids
        logs = model(torch.tensor([ids]), use_cache=False).logits[0].float().log_softmax(1)
        scores.append(sum(logs[i - 1, ids[i]].item() for i in range(start, len(ids))))
    return scores


def probabilities(scores):
    return np.exp(scores) / np.exp(scores).sum(axis=1, keepdims=True)


torch.set_num_threads(1)
policy = LLM(NAME, order="listed")
distinct = {"population": ages, "persona": "age"}
seconds, asked = decide(policy, **distinct)
assert len(asked) == AGENTS
texts = [policy.backend.text(request) for request, _ in asked]
precision = policy.backend.precision
timings = {
    "one generate call per agent": generate_each(
        AutoModelForCausalLM.from_pretrained(NAME, dtype=getattr(torch, precision)), texts
    ),
    "scoring, the same prompts, all distinct": seconds,
    "scoring, all distinct, in both orders": decide(LLM(NAME), **distinct)[0],
    "scoring, without the ages, so that prompts repeat": decide(policy)[0],
}
print(f"{NAME}, {precision}, {AGENTS} agents, {asked[0][1].tokens_in} tokens a prompt")
for name, spent in timings.items():
    ratio = timings["one generate call per agent"] / spent
    print(f"{name:52}{AGENTS / spent:7.2f} decisions/s {ratio:6.1f}x")

exact = AutoModelForCausalLM.from_pretrained(NAME, dtype=torch.float32)
requests = [request for request, _ in asked[:CHECKED]]
expected = [plain_scores(exact, policy.backend.text(r), r.options) for r in requests]
with tempfile.TemporaryDirectory() as folder, Session(store=f"{folder}/store"):
    for kind in dict.fromkeys([precision, "float32"]):
        scores = [reply.value for reply in policy.replace(precision=kind).score(requests)]
        gap = np.abs(probabilities(scores) - probabilities(expected)).max()
        print(f"{kind}: probabilities within {gap:.1e} of a plain float32 pass")
