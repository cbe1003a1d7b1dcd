"""Made these files with the second release, whose prompts were others. Do not make them again."""

import json
import math
import tempfile
import threading
import zlib
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pomg
from pomg.audit import Study
from pomg.envs.conversation import Conversation
from pomg.llm import Model, Session, Write

HERE = Path(__file__).parent
SPEECH = ["Thanks! I can do $55.", "Hello.", "word " * 50, "Taxes are high. Rents too."]
VOTES = ["very bad", "bad", "neither good nor bad", "good", "very good"]


def scored(luck):
    weights = [1 + (luck >> 4 * at) % 13 for at in range(len(VOTES))]
    top = [
        {"token": vote, "logprob": math.log(0.99 * weight / sum(weights))}
        for vote, weight in zip(VOTES, weights, strict=True)
    ]
    steps = [top[0] | {"top_logprobs": top}]
    return {"message": {"content": VOTES[0]}, "logprobs": {"content": steps}}


def written(body, luck):
    if "response_format" not in body:
        return SPEECH[luck % 4] if luck % 5 else "I can't assist with that request."
    answer = {}
    for name, value in body["response_format"]["json_schema"]["schema"]["properties"].items():
        options = value.get("enum") or {"number": [1], "string": ["Hi there."]}[value["type"]]
        answer[name] = options[luck % len(options)]
    return json.dumps(answer) if luck % 3 else f"I choose {next(iter(answer.values()))}. Why not."


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        prompt = body["messages"][-1]["content"]
        luck = zlib.crc32(f"{prompt}{body.get('seed')}".encode())
        if body["model"] == "scores" and "logprobs" in body:
            choice = scored(luck)
        else:
            choice = {"message": {"content": written(body, luck)}}
        usage = {"prompt_tokens": len(prompt) // 4, "completion_tokens": 2}
        status, reply = 200, {"choices": [choice], "usage": usage}
        if prompt == "Busy?":
            status, reply = 500, {"error": {"message": "Context size has been exceeded."}}
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(reply).encode())

    def log_message(self, *_):
        pass


server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
threading.Thread(target=server.serve_forever, daemon=True).start()
address = f"http://127.0.0.1:{server.server_port}/v1"
at = f"server={address},max_failures=1"
MIND = "faculties=[recent,think,plan,(recall:embedder=spelling)]"
RUNS = {
    "media": ("media", f"masim:model=scores,temperature=0.8,{at}", {"n": 4, "rounds": 2}),
    "talk": (Conversation, f"llm:model=m,{MIND},{at}", {"n": 3, "rounds": 4}),
    "platform": ("platform", f"llm:model=m,{at}", {"n": 5, "rounds": 4}),
    "town": ("town", f"llm-resident:model=m,plans_every=3,{at}", {"n": 3, "rounds": 6}),
}
with tempfile.TemporaryDirectory() as scratch, Session(store=Path(scratch, "replies.sqlite")):
    for name, (scenario, policy, settings) in RUNS.items():
        env = pomg.make(scenario, policy=policy, **settings)
        with pomg.io.recording(env, HERE / name, detail="outcomes") as recorder:
            recorder.sim.play()
    study = Study.load(
        HERE.with_name("released") / "study.toml",
        policy=f"llm:model=m,{at}",
        controls=False,
        seeds=2,
        probe=False,
    )
    print(study.run(HERE / "audit", workers=0, progress=False, report=False).digest)

with Session(store=HERE / "replies.sqlite"):
    Model("m", server=address, retries=0).generate([Write("Say something."), Write("Busy?")])
print(address)
