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
SAMPLE = 16
CHECKED = 6  # prompts that are also scored by a plain forward pass
tokenizer = AutoTokenizer.from_pretrained(NAME)


def ages(ids, rng):
    return {"age": 18 + ids}


def decide(scenario, policy, **settings):
    """One turn of everyone, with nothing stored or kept: its CPU time, and its requests."""
    sim = pomg.Sim(pomg.make(scenario, n=AGENTS, policy=policy, **settings))
    obs = sim.observe()
    policy.prompts(obs)  # so that compiling is not timed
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
precision = policy.backend.precision
baseline = AutoModelForCausalLM.from_pretrained(NAME, dtype=getattr(torch, precision))
cases = {
    "opinion": ("opinion", {}),
    "rumor": (RUMOR, {}),
    "rumor, an age each": (RUMOR, {"population": ages, "persona": "age"}),
}
print(f"{NAME}, {precision}, {AGENTS} agents; decisions per CPU second")
print(f"{'':20}{'distinct':>9}{'tokens':>7}{'generate':>9}{'scoring':>8}{'ratio':>6}")
for case, (scenario, settings) in cases.items():
    seconds, asked = decide(scenario, policy, **settings)
    # One call does not speed up the next, so a sample of them gives their rate.
    sample = asked[:: max(1, len(asked) // SAMPLE)][:SAMPLE]
    slow = len(sample) / generate_each(baseline, [policy.backend.text(r) for r, _ in sample])
    fast, tokens = AGENTS / seconds, np.mean([reply.tokens_in for _, reply in asked])
    print(f"{case:20}{len(asked):9}{tokens:7.0f}{slow:9.2f}{fast:8.2f}{fast / slow:6.1f}")

exact = AutoModelForCausalLM.from_pretrained(NAME, dtype=torch.float32)
requests = [request for request, _ in asked[:CHECKED]]
expected = [plain_scores(exact, policy.backend.text(r), r.options) for r in requests]
with tempfile.TemporaryDirectory() as folder, Session(store=f"{folder}/store"):
    for kind in dict.fromkeys([precision, "float32"]):
        scores = [reply.value for reply in policy.replace(precision=kind).score(requests)]
        gap = np.abs(probabilities(scores) - probabilities(expected)).max()
        print(f"{kind}: probabilities within {gap:.1e} of a plain float32 pass")
