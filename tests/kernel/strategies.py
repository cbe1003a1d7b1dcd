from hypothesis import strategies as st

import pomg

SCHEDULERS = ["synchronous", "shuffled", "random", "degree-weighted"]
schedulers = st.sampled_from(SCHEDULERS)
exposures = st.sampled_from(["neighbors", "sample:k=2", "similar:k=2"])
policies = st.sampled_from(["voter", "bounded-confidence:epsilon=0.3"])
seeds = st.integers(0, 2**40)


@st.composite
def ties(draw, most=25):
    n = draw(st.integers(2, most))
    agent = st.integers(0, n - 1)
    return n, draw(st.lists(st.tuples(agent, agent), min_size=1, max_size=2 * n))


@st.composite
def networks(draw):
    n, pairs = draw(ties())
    a, b = zip(*pairs, strict=True)
    return pomg.Network.build([f"p{i}" for i in range(n)], a, b, directed=draw(st.booleans()))
