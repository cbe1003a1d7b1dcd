"""Getting replies that no session holds: from the store, or else from the model, within budget."""

import base64
from collections.abc import Generator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import closing
from dataclasses import dataclass, field, replace
from threading import Condition, Event, Lock

import numpy as np

from pomg.kernel.config.errors import PomgError
from pomg.llm.budget import Budget, BudgetSpent, Usage
from pomg.llm.requests import (
    TOO_LONG,
    Again,
    Backend,
    Embed,
    Passing,
    Reply,
    Request,
    Score,
    Write,
)
from pomg.llm.session import Session, sessions, setting
from pomg.llm.store import Store

Prices = tuple[float, float]  # of a million tokens of prompt, and of reply

_COUNTING = Lock()


def fetch(
    backend: Backend, requests: dict[str, Request], prices: Prices
) -> tuple[dict[str, str], int]:
    """The replies to `requests` by key, and how many of them the model was asked for."""
    job = _Job(backend, requests, prices, Store(setting("store")), setting("budget") or Budget())
    if job.budget.money is not None and "server" in backend.identity and not any(prices):
        raise PomgError(
            "A budget of money needs the model's prices.",
            "Give price_in and price_out, each for a million tokens.",
        )
    found = job.store.get(requests)
    # Sorted, so that prompts with a common start fall into the same batch.
    todo = sorted(requests.keys() - found.keys(), key=lambda key: (requests[key].prompt, key))
    progress = setting("progress") or (lambda done, total: None)
    if todo:
        progress(0, len(todo))
    stored = len(found)
    batches = [todo[i : i + backend.batch] for i in range(0, len(todo), backend.batch)]
    with closing(job.run(batches)) as answers:
        for replies in answers:
            found |= replies
            progress(len(found) - stored, len(todo))
    return found, job.asked


def placeholders(
    backend: Backend, requests: dict[str, Request], prices: Prices
) -> tuple[dict[str, str], int]:
    """As `fetch`, for a dry run: even odds, filler charged at full length, arbitrary vectors."""
    # Real vectors are left out, since those made up here have another length.
    found = Store(setting("store")).get(k for k, r in requests.items() if not isinstance(r, Embed))
    made = {key: _placeholder(backend, key, r) for key, r in requests.items() if key not in found}
    usage = sum((_cost(reply, prices) for reply in made.values()), Usage())
    for session in sessions():
        session.spent += usage
    return found | {key: reply.dumps() for key, reply in made.items()}, usage.calls


def _placeholder(backend: Backend, key: str, request: Request) -> Reply:
    if not backend.fits(request):
        return Reply(failure=TOO_LONG)
    tokens = backend.size(request)[0]
    if isinstance(request, Score):
        return Reply([0.0] * len(request.options), tokens_in=tokens)
    if isinstance(request, Write):
        text = " ".join([key[:4], *["word"] * (request.max_tokens // 3)])
        return Reply(text, tokens_in=tokens, tokens_out=backend.longest(request))
    vector = np.random.default_rng(int(key, 16)).normal(size=384)
    unit = (vector / np.linalg.norm(vector)).astype("<f4")
    return Reply(base64.b64encode(unit.tobytes()).decode(), tokens_in=tokens)


def _after(tried: Reply, reply: Reply) -> Reply:
    """A reply with the tokens of the try before it, which only showed how to ask."""
    read, wrote = tried.tokens_in + reply.tokens_in, tried.tokens_out + reply.tokens_out
    return replace(reply, tokens_in=read, tokens_out=wrote)


def _cost(reply: Reply, prices: Prices) -> Usage:
    """A reply without tokens was given without asking the model."""
    money = (reply.tokens_in * prices[0] + reply.tokens_out * prices[1]) / 1e6
    return Usage(int(reply.tokens_in > 0), reply.tokens_in + reply.tokens_out, money)


@dataclass
class _Job:
    backend: Backend
    requests: dict[str, Request]
    prices: Prices
    store: Store
    budget: Budget
    counting: list[Session] = field(default_factory=sessions)  # threads do not inherit sessions
    stopped: Event = field(default_factory=Event)
    asked: int = 0
    flying: int = 0  # batches that hold a reservation
    landed: Condition = field(default_factory=Condition)

    def run(self, batches: list[list[str]]) -> Generator[dict[str, str], None, None]:
        """Replies as they come; while a server keeps them waiting, none each second."""
        if "server" not in self.backend.identity:
            yield from map(self._answer, batches)
            return
        pool, left = ThreadPoolExecutor(self.backend.concurrency), batches[::-1]
        running: set[Future[dict[str, str]]] = set()
        try:
            while left or running:
                while left and len(running) < self._at_once(left[-1]):
                    running.add(pool.submit(self._answer, left.pop()))
                done, running = wait(running, 1, FIRST_COMPLETED)
                yield {key: reply for future in done for key, reply in future.result().items()}
        except Exception:
            self.stopped.set()
            wait(running)  # so that what was paid for is stored before the error ends a program
            raise
        finally:
            self.stopped.set()
            pool.shutdown(wait=False)  # a pause does not wait: those in flight store their replies

    def _at_once(self, keys: list[str]) -> int:
        """The first reply shows what a server takes, gives and charges, so it is waited for."""
        return self.backend.concurrency if self.backend.knows(self.requests[keys[0]]) else 1

    def _answer(self, keys: list[str]) -> dict[str, str]:
        with self.store.claim(keys):
            found = self.store.get(keys)  # another process may have asked meanwhile
            last: dict[str, Reply] = {}
            while (todo := [k for k in keys if k not in found]) and not self.stopped.is_set():
                asked = zip(todo, self._ask([self.requests[key] for key in todo]), strict=False)
                now = {key: _after(last.get(key, Reply()), reply) for key, reply in asked}
                last |= now
                replies = {key: reply for key, reply in now.items() if not isinstance(reply, Again)}
                found |= {key: reply.dumps() for key, reply in replies.items()}
                self.store.put({k: found[k] for k, r in replies.items() if type(r) is not Passing})
        return found

    def _reserve(self, costs: list[Usage]) -> int:
        """Requests in flight give back most of what they hold, so wait for them first."""
        with self.landed:
            while True:
                try:
                    granted = self.budget.reserve(costs)
                except BudgetSpent:
                    if not self.flying:
                        raise
                    self.landed.wait()
                else:
                    self.flying += 1
                    return granted

    def _ask(self, requests: list) -> list[Reply]:
        """Replies to as many of `requests`, from the first, as the budget covers."""
        backend = self.backend
        worst = [
            _cost(Reply(None, "", backend.size(r)[1], backend.longest(r)), self.prices)
            for r in requests
        ]
        granted = self._reserve(worst)
        methods: dict = {Score: backend.score, Write: backend.generate, Embed: backend.embed}
        usage = Usage()
        try:
            replies = methods[type(requests[0])](requests[:granted])
            usage = sum((_cost(reply, self.prices) for reply in replies), usage)
        finally:
            with self.landed:
                self.flying -= 1
                self.landed.notify_all()
                self.budget.charge(usage - sum(worst[:granted], Usage()))
        with _COUNTING:
            self.asked += usage.calls
            for session in self.counting:
                session.spent += usage
        return replies
