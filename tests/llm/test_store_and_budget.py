import subprocess
import sys

import pytest

from pomg.kernel.config.errors import PomgError
from pomg.llm import Budget, BudgetSpent, MissingReply, Session, Usage, Write

TEN = [Write(f"p{i}", max_tokens=2) for i in range(10)]

WORKER = """
import sys
from pomg.llm import Budget, BudgetSpent, Model, Session, Write
try:
    with Session(budget=Budget(calls=25, ledger=sys.argv[2])):
        Model("echo", server=sys.argv[1]).generate([Write(f"p{i}") for i in range(40)])
except BudgetSpent:
    sys.exit(3)
"""


def test_processes_share_a_budget_and_ask_once(server, tmp_path):
    ledger = tmp_path / "spent.json"
    command = [sys.executable, "-c", WORKER, server.address, ledger]
    workers = [subprocess.Popen(command) for _ in range(2)]
    assert [worker.wait() for worker in workers] == [3, 3]
    assert len(server.log) == len(server.answered) == 25

    with Session(budget=(budget := Budget(calls=40, ledger=ledger))):
        server.model().generate([Write(f"p{i}") for i in range(40)])
    assert len(server.log) == len(server.answered) == 40
    assert budget.spent == Usage(40, 40 * 12)


@pytest.mark.parametrize("limit", [{"calls": 3}, {"tokens": 170}, {"money": 0.18}])
def test_a_budget_is_never_passed_and_a_larger_one_resumes(server, limit):
    model = server.model(price_in=1000, price_out=2000, concurrency=1)
    with Session(budget=(budget := Budget(**limit))), pytest.raises(BudgetSpent, match="Raise it"):
        model.generate(TEN)
    [(unit, most)] = limit.items()
    assert 0 < getattr(budget.spent, unit) <= most
    assert budget.spent.money == pytest.approx(len(server.log) * 0.014)
    model.generate(TEN)
    assert len(server.log) == 10


def test_bad_budgets(server):
    with pytest.raises(PomgError, match="0 or more"):
        Budget(calls=-1)
    with Session(budget=Budget(money=1)), pytest.raises(PomgError, match="price_in"):
        server.model().generate(TEN)


def test_whatever_can_change_a_reply_is_in_the_key(server):
    changes = [{}, {"system": "s"}, {"max_tokens": 9}, {"temperature": 1}, {"stop": ("x",)}]
    changes += [{"temperature": 1, "seed": 1}, {"schema": "{}"}]
    server.model().generate([Write("p", **change) for change in changes])
    server.model(revision="new").generate([Write("p")])
    assert len(server.log) == 8
    server.model(timeout=5, price_in=1).generate([Write("p", seed=5)])
    assert len(server.log) == 8


def test_offline_uses_the_given_replies_alone(server, store):
    with Session() as outer, Session() as inner:
        replies = server.model().generate(TEN[:5] * 2)
    assert (inner.requests, inner.hits, inner.tokens, inner.spent) == (10, 5, 120, Usage(5, 60))
    server.model().generate(TEN)
    with Session(given=outer.replies, offline=True):
        assert server.model().generate(TEN[:5] * 2) == replies
        with pytest.raises(MissingReply, match="lack 5"):
            server.model().generate(TEN)  # although the store has them
        with pytest.raises(MissingReply, match="settings"):
            server.model(revision="new").generate(TEN[:1])


def test_a_dry_run_counts_what_is_not_stored_and_asks_nothing(server):
    server.model().generate(TEN[:4])
    with Session(dry_run=True) as dry:
        for _ in range(2):
            server.model(price_out=1e6).generate(TEN)
    assert (dry.spent.calls, dry.spent.money, len(server.log)) == (6, 6 * 16, 4)
    assert server.model().generate(TEN)[-1].value == "p9"


def test_placeholders_stay_inside_their_dry_run(server):
    with Session() as real:
        with Session(dry_run=True):
            server.model().generate(TEN)
        assert (real.replies, real.spent) == ({}, Usage())
        assert server.model().generate(TEN)[0].value == "p0"


def test_progress_can_stop_a_call_without_loss(server):
    def pause(done, total):
        if (done, total) == (3, 10):
            raise KeyboardInterrupt

    with Session(progress=pause), pytest.raises(KeyboardInterrupt):
        server.model(concurrency=2).generate(TEN)
    server.model().generate(TEN)
    assert len(server.log) == 10


def test_a_model_that_is_not_admitted_is_never_contacted(server):
    def refuse(model):
        raise PomgError(f"Not {model.model}.")

    with Session(admit=refuse), pytest.raises(PomgError, match="Not echo"):
        server.model().generate(TEN)
    assert not server.log


def test_a_damaged_store_is_explained(server, store):
    store.write_text("not a database" * 20)
    with pytest.raises(PomgError, match="POMG_STORE"):
        server.model().generate(TEN)
