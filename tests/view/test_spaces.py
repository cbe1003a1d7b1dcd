"""Pictures of spaces, read back from their pixels."""

import numpy as np
import pytest
from matplotlib.colors import to_rgb

import pomg
from pomg.view import picture
from pomg.view.colors import LAYER, PALETTE, coloring
from pomg.view.placement import Layout
from pomg.view.scene import minor_role, scene
from tests.web.scenarios import Birds, Meadow


def colors_at(sim, points, **how):
    ax = picture.canvas(4, 4, 150)
    picture.draw(sim.state, ax, key=False, **how)
    image = picture.pixels(ax)
    x, y = ax.transData.transform(points).round().astype(int).T
    return [tuple(color) for color in image[len(image) - y, x]]


def rgb(color):
    return tuple(np.round(np.array(to_rgb(color)) * 255))


def test_agents_stand_on_a_layer_that_reads_like_its_table():
    sim = pomg.Sim(Meadow())
    corners = [(-0.45, 0.45), (2.45, 0.45), (2.45, -1.45)]
    assert colors_at(sim, corners) == [rgb(LAYER[-1]), rgb(LAYER[0]), rgb(LAYER[-1])]
    assert colors_at(sim, corners, layer="water") == [rgb(LAYER[at]) for at in (0, -1, 0)]
    assert colors_at(sim, corners, layer="") == [rgb("white")] * 3
    assert colors_at(sim, [(0, -1), (2, 0)]) == [rgb(PALETTE[0]), rgb(PALETTE[1])]
    with pytest.raises(pomg.PomgError, match="grass"):
        picture.draw(sim.state, picture.canvas(1, 1, 10), layer="gras")


def test_agents_who_share_a_cell_can_all_be_seen():
    sim = pomg.Sim(Meadow(space=Meadow.space.replace(capacity=None)))
    sim.state.move([0], 2, 0)
    points = scene(sim.state).points
    assert colors_at(sim, points) == [rgb(PALETTE[0]), rgb(PALETTE[1])]
    assert np.abs(points - [2, 0]).max() < 0.5


def test_a_dart_points_where_its_agent_heads():
    ax = picture.canvas(4, 4, 600)
    picture.draw(pomg.Sim(Birds()).state, ax, key=False)
    image = picture.pixels(ax)[::-1]
    for color, heading in (PALETTE[0], (0, 1)), (PALETTE[1], (-1, 0)):
        dart = np.argwhere((image == rgb(color)).all(axis=2))[:, ::-1]
        ahead = dart @ heading
        assert (ahead > (ahead.min() + ahead.max()) / 2).mean() < 0.4  # it narrows to its tip


def test_a_layout_keeps_its_places_and_follows_the_ties():
    state, layout = pomg.Sim(pomg.make("opinion", network="complete", n=12)).state, Layout()
    before = layout(state).copy()
    a, b, _ = state.graph.ties()
    state.unlink(a[a % 2 != b % 2], b[a % 2 != b % 2])
    assert (layout(state) == before).all()
    for _ in range(10):
        layout.follow(state)
    even, odd = layout(state)[::2], layout(state)[1::2]
    assert np.linalg.norm(even.mean(axis=0) - odd.mean(axis=0)) > 3 * even.std(axis=0).max()
    state.link(state.spawn([-1]), [0])
    assert np.linalg.norm(layout(state)[12] - even[0]) < np.linalg.norm(odd.mean(axis=0) - even[0])


def test_countries_stand_apart_and_the_town_has_a_key():
    state = pomg.Sim(pomg.make("media")).state
    places = scene(state)
    nearest = np.abs(places.points[:, :1] - [x for _, x, _ in places.captions]).argmin(axis=1)
    assert nearest.tolist() == state["country"].tolist()
    ax = pomg.Sim(pomg.make("town")).draw(picture.canvas(4, 4, 50))
    assert {"resident", "wall", "tree"} <= {text.get_text() for text in ax.get_legend().get_texts()}


def test_headings_and_unordered_opinions_are_labels_and_not_a_ramp():
    class Flock(Birds):
        columns = {"heading": pomg.shown(pomg.Number(shape=(2,)))}

        def initial(self, ids, rng):
            return {"heading": [[0, 1], [-1, 0]]}

    colors = coloring(pomg.Sim(Flock()).state)
    assert [colors.labels[int(at)] for at in colors.values] == ["up", "left"]
    state = pomg.Sim(pomg.make("adaptive-voter")).state
    colors = coloring(state)
    assert len(set(colors.palette)) == len(np.unique(state["opinion"])) > len(PALETTE)


def test_the_rarer_role_is_found_whatever_its_label_means():
    class Labor(pomg.Env):
        roles = {"employed": 4, "unemployed": 2}

        def transition(self, state, ids, actions, rng):
            pass

    name, rows = minor_role(pomg.Sim(Labor()).state)
    assert (name, rows.tolist()) == ("unemployed", [4, 5])
