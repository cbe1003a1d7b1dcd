"""Getting replies that no session holds: from the store, or else from the model, within budget."""

import base64
import time
import warnings
from collections.abc import Generator, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import closing
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from threading import Condition, Event, Lock

import numpy as np

from pomg.kernel.config.errors import PomgError, PomgWarning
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

NOTABLE_WAIT = 10  # seconds, from which a wait is announced

_COUNTING = Lock()


def fetch(
    backend: Backend, requests: dict[str, Request], prices: Prices, found: dict[str, str]
) -> int:
    """Add the replies to `requests` to `found`, and return how many the model was asked for.

    After an error, `found` has those that came before it.
    """
    budget = setting("budget") or Budget()
    job = _Job(backend, requests, prices, Store(setting("store")), budget)
    if job.budget.money is not None and "server" in backend.identity and not any(prices):
        raise PomgError(
            "A budget of money needs the model's prices.",
            "Give price_in and price_out, each for a million tokens.",
        )
    found |= job.store.get(requests)
    # Sorted, so that prompts with a common start fall into the same batch.
    todo = sorted(requests.keys() - found.keys(), key=lambda key: (requests[key].prompt, key))
    progress = setting("progress") or (lambda done, total: None)
    if todo:
        progress(0, len(todo))
    batches = [todo[i : i + backend.batch] for i in range(0, len(todo), backend.batch)]
    done = 0
    try:
        with closing(job.run(batches)) as answers:
            for count in answers:
                done += count
                progress(done, len(todo))
    finally:
        found |= job.replies.copy()
    return job.asked


def placeholders(
    backend: Backend, requests: dict[str, Request], prices: Prices, found: dict[str, str]
) -> int:
    """As `fetch`, for a dry run: even odds, filler charged at full length, arbitrary vectors."""
    # Real vectors are left out, since those made up here have another length.
    found |= Store(setting("store")).get(k for k, r in requests.items() if not isinstance(r, Embed))
    made = {key: _placeholder(backend, key, r) for key, r in requests.items() if key not in found}
    sent = [reply for reply in made.values() if reply.tokens_in]
    usage = sum((_cost(reply, prices) for reply in sent), Usage())
    for session in sessions():
        session.spent += usage
    found |= {key: reply.dumps() for key, reply in made.items()}
    return usage.calls


def _placeholder(backend: Backend, key: str, request: Request) -> Reply:
    if not backend.fits(request):
        return Reply(failure=TOO_LONG)
    tokens = backend.size(request)[0]
    if isinstance(request, Score):
        return Reply([0.0] * len(request.options), tokens_in=tokens)
    if isinstance(request, Write):
        text = " ".join([key[:4], *["word"] * (request.max_tokens // 3)])
        usual = backend.longest(replace(request, slack=0))
        return Reply(text, tokens_in=tokens, tokens_out=usual)
    vector = np.random.default_rng(int(key, 16)).normal(size=384)
    unit = (vector / np.linalg.norm(vector)).astype("<f4")
    return Reply(base64.b64encode(unit.tobytes()).decode(), tokens_in=tokens)


def _after(tried: Reply, reply: Reply) -> Reply:
    """A reply with its date, and with the tokens of the tries before it."""
    read, wrote = tried.tokens_in + reply.tokens_in, tried.tokens_out + reply.tokens_out
    now = datetime.now(UTC).isoformat(timespec="milliseconds")
    return replace(reply, tokens_in=read, tokens_out=wrote, date=now)


def _cost(reply: Reply, prices: Prices) -> Usage:
    """What one request has cost, whatever came of it."""
    money = (reply.tokens_in * prices[0] + reply.tokens_out * prices[1]) / 1e6
    return Usage(1, reply.tokens_in + reply.tokens_out, money)


@dataclass
class _Job:
    backend: Backend
    requests: dict[str, Request]
    prices: Prices
    store: Store
    budget: Budget
    counting: list[Session] = field(default_factory=sessions)  # threads do not inherit sessions
    stopped: Event = field(default_factory=Event)
    replies: dict[str, str] = field(default_factory=dict)
    asked: int = 0
    announced: float = 0.0  # the end of the last wait that was announced
    flying: int = 0  # batches that hold a reservation
    landed: Condition = field(default_factory=Condition)

    def run(self, batches: list[list[str]]) -> Generator[int, None, None]:
        """How many replies have just come; while a server keeps them waiting, 0 each second."""
        if "server" not in self.backend.identity:
            yield from map(self._answer, batches)
            return
        pool, left = ThreadPoolExecutor(self.backend.concurrency), batches[::-1]
        running: set[Future[int]] = set()
        try:
            while left or running:
                while left and len(running) < self._at_once(left[-1]):
                    running.add(pool.submit(self._answer, left.pop()))
                done, running = wait(running, 1, FIRST_COMPLETED)
                self._announce_wait()
                yield sum(future.result() for future in done)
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

    def _announce_wait(self) -> None:
        now, until = time.monotonic(), self.backend.ready_at
        if until - max(now, self.announced) >= NOTABLE_WAIT:
            self.announced, server = until, self.backend.identity["server"]
            told = f"{server} is busy, so the run waits {until - now:.0f} seconds and goes on."
            warnings.warn(told, PomgWarning, stacklevel=2)

    def _answer(self, keys: list[str]) -> int:
        with self.store.claim(keys):
            self.replies |= self.store.get(keys)  # another process may have asked meanwhile
            todo = [key for key in keys if key not in self.replies]
            foregone = {key: self.backend.foregone(self.requests[key]) for key in todo}
            self._keep({key: reply for key, reply in foregone.items() if reply})
            while not self.stopped.is_set() and (
                todo := [k for k in todo if k not in self.replies]
            ):
                self._keep(self._ask(todo))
        return len(keys)

    def _keep(self, replies: dict[str, Reply]) -> None:
        texts = {key: reply.dumps() for key, reply in replies.items()}
        self.store.put({key: texts[key] for key, r in replies.items() if type(r) is not Passing})
        self.replies |= texts

    def _ask(self, keys: list[str]) -> dict[str, Reply]:
        """Replies to as many of `keys`, from the first, as the budget covers."""
        requests = [self.requests[key] for key in keys]
        tries: Iterator[list[Reply]] | None = None
        replies: list[Reply] = [Again()] * len(keys)
        while isinstance(replies[0], Again):
            if not self._ready():
                return {}
            worst = [self._worst(request) for request in requests]
            granted = self._reserve(worst)
            tries = tries or self.backend.tries(requests[:granted])
            replies = list(map(_after, replies, self._try(tries, worst[:granted])))
        with _COUNTING:
            self.asked += len(replies)
        return dict(zip(keys, replies, strict=False))

    def _ready(self) -> bool:
        """Wait for as long as the server has asked. False if the job is stopped meanwhile."""
        while (left := self.backend.ready_at - time.monotonic()) > 0:
            if self.stopped.wait(left):
                return False
        return not self.stopped.is_set()

    def _worst(self, request: Request) -> Usage:
        most = Reply(None, "", self.backend.size(request)[1], self.backend.longest(request))
        return _cost(most, self.prices)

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

    def _try(self, tries: Iterator[list[Reply]], reserved: list[Usage]) -> list[Reply]:
        """Make the next try, and settle what was reserved for it."""
        # A request that ends the run with an error has left all the same.
        usage = Usage(calls=int("server" in self.backend.identity))
        try:
            replies = next(tries)
            usage = sum((_cost(reply, self.prices) for reply in replies), Usage())
        finally:
            with self.landed:
                self.flying -= 1
                self.landed.notify_all()
                self.budget.charge(usage - sum(reserved, Usage()))
            with _COUNTING:
                for session in self.counting:
                    session.spent += usage
        return replies
