"""Networks as plain values that tests can compare."""


def ties(network):
    """Each tie's weight by its ends' ids. An undirected tie has its ends in sorted order."""
    a, b, weights = network.graph.ties()
    weights = [1] * len(a) if weights is None else weights.tolist()
    order = tuple if network.graph.directed else sorted
    ends = zip(network.ids[a], network.ids[b], strict=True)
    return {tuple(order(pair)): weight for pair, weight in zip(ends, weights, strict=True)}


def ties_of_networkx(graph):
    order = tuple if graph.is_directed() else sorted
    return {tuple(order((str(a), str(b)))): w for a, b, w in graph.edges(data="weight", default=1)}


def column(network, name):
    return dict(zip(network.ids, network.attributes[name].tolist(), strict=True))
