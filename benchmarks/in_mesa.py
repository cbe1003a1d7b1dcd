"""Whole models in Mesa, from the same rules as pomg's. Each returns its measures by round.

They use whichever of Mesa's parts we found fastest, and plain Python where that is faster still.
"""

import math

import mesa
import networkx as nx
import numpy as np
from mesa.experimental.continuous_space import ContinuousSpace, ContinuousSpaceAgent
from scipy.sparse import coo_array, csgraph


def gifts(seed, graph, rounds, tax=0.1, whim=0.1):
    class Giver(mesa.Agent):
        def step(self):
            if self.random.random() < whim:
                other = self.random.choice(self.neighbors)
            else:
                other = self.neighbors[0]
                for neighbor in self.neighbors:
                    if neighbor.coins < other.coins:
                        other = neighbor
            if self.coins >= 1:
                self.coins -= 1
                other.coins += 1 - tax

    model = mesa.Model(rng=seed)
    people = [Giver(model) for _ in graph]
    for node, person in enumerate(people):
        person.coins, person.neighbors = 1.0, [people[other] for other in graph[node]]
    history = []
    for _ in range(rounds):
        model.agents.shuffle_do("step")
        history.append({"mean": sum(person.coins for person in people) / len(people)})
    return history


def schelling(seed, rounds=20, side=100, agents=8000, radius=2, min_alike=8):
    class Resident(mesa.Agent):
        def step(self):
            near = grid.iter_neighbors(self.pos, moore=True, radius=radius)
            self.content = sum(other.group == self.group for other in near) >= min_alike
            if not self.content:
                grid.move_to_empty(self)

    model, grid = mesa.Model(rng=seed), mesa.space.SingleGrid(side, side, torus=False)
    for number, cell in enumerate(model.random.sample(range(side**2), agents)):
        resident = Resident(model)
        resident.group = number % 2
        grid.place_agent(resident, divmod(cell, side))
    history = []
    for _ in range(rounds):
        model.agents.shuffle_do("step")
        history.append({"content": sum(resident.content for resident in model.agents) / agents})
    return history


def wolves_and_sheep(seed, rounds=100, side=100, sheep=1000, wolves=500):
    class Animal(mesa.Agent):
        def __init__(self, model, energy, pos):
            super().__init__(model)
            self.energy = energy
            grid.place_agent(self, pos)

        def step(self):
            grid.move_agent(self, self.random.choice(grid.get_neighborhood(self.pos, moore=True)))
            self.energy -= 1
            self.eat()
            if self.energy <= 0:
                self.die()
            elif self.random.random() < self.births:
                self.energy /= 2
                type(self)(model, self.energy, self.pos)

        def die(self):
            grid.remove_agent(self)
            self.remove()

    class Sheep(Animal):
        gain, births = 5, 0.4

        def eat(self):
            if not wait[self.pos]:
                wait[self.pos] = 10
                self.energy += self.gain

    class Wolf(Animal):
        gain, births = 13, 0.2

        def eat(self):
            if prey := [other for other in grid[self.pos] if type(other) is Sheep]:
                self.random.choice(prey).die()
                self.energy += self.gain

    model, grid = mesa.Model(rng=seed), mesa.space.MultiGrid(side, side, torus=False)
    wait = model.rng.integers(1, 11, (side, side)) * (model.rng.random((side, side)) < 0.5)
    for kind, count in (Sheep, sheep), (Wolf, wolves):
        for _ in range(count):
            pos = model.random.randrange(side), model.random.randrange(side)
            kind(model, model.random.uniform(1, 2 * kind.gain), pos)
    history, kinds = [], model.agents_by_type
    for _ in range(rounds):
        kinds[Sheep].shuffle_do("step")
        kinds[Wolf].shuffle_do("step")
        np.maximum(wait - 1, 0, out=wait)
        counts = {"sheep": len(kinds[Sheep]), "wolves": len(kinds[Wolf])}
        history.append({**counts, "grass": (wait == 0).mean()})
    return history


def flocking(seed, rounds=100, side=150, birds=400, vision=15):
    class Bird(ContinuousSpaceAgent):
        def step(self):
            near, distances = self.get_neighbors_in_radius(vision)
            if near:
                offsets = space.calculate_difference_vector(self.position, agents=near)
                turn = 0.03 * offsets.sum(axis=0) - 0.015 * offsets[distances < 1].sum(axis=0)
                turn += 0.05 * sum(bird.heading for bird in near)
                heading = self.heading + turn / len(near)
                self.heading = heading / math.hypot(*heading)
            self.position = self.position + self.heading

    model = mesa.Model(rng=seed)
    space = ContinuousSpace([[0, side], [0, side]], True, model.random, n_agents=birds)
    for _ in range(birds):
        bird, angle = Bird(space, model), model.random.uniform(0, 2 * math.pi)
        bird.position = model.rng.random(2) * side
        bird.heading = np.array([math.cos(angle), math.sin(angle)])
    history = []
    for _ in range(rounds):
        model.agents.shuffle_do("step")
        history.append({"alignment": math.hypot(*sum(b.heading for b in model.agents)) / birds})
    return history


def adaptive_voter(seed, rounds, agents=3200, phi=0.46):
    class Voter(mesa.Agent):
        def step(self):
            if not graph[self.node]:
                return
            other = people[self.random.choice(list(graph[self.node]))]
            if self.random.random() >= phi:
                holders[self.opinion].remove(self)
                self.opinion = other.opinion
                holders[self.opinion].append(self)
                return
            new = self.random.choice(holders[self.opinion])
            if new is not self and not graph.has_edge(self.node, new.node):
                graph.remove_edge(self.node, other.node)
                graph.add_edge(self.node, new.node)

    model, graph = mesa.Model(rng=seed), nx.gnm_random_graph(agents, 2 * agents, seed)
    people, holders = [Voter(model) for _ in graph], [[] for _ in range(agents // 10)]
    for node, person in enumerate(people):
        person.node, person.opinion = node, model.random.randrange(len(holders))
        holders[person.opinion].append(person)
    history = []
    for _ in range(rounds):
        model.agents.shuffle_do("step")
        agreeing = [(a, b) for a, b in graph.edges if people[a].opinion == people[b].opinion]
        ties = coo_array((np.ones(len(agreeing)), np.array(agreeing).T), (agents, agents))
        largest = np.bincount(csgraph.connected_components(ties, directed=False)[1]).max()
        history.append({"largest": largest / agents, "discord": 1 - len(agreeing) / (2 * agents)})
    return history


def majority(graph, start):
    """Everyone takes the side that most neighbors are on, counted in a dict."""

    class Person(mesa.Agent):
        def step(self):
            counts = {}
            for other in self.neighbors:
                side = other.opinion > 0.5
                counts[side] = counts.get(side, 0) + 1
            self.opinion = float(max(counts, key=counts.get))

    model = mesa.Model(rng=1)
    people = [Person(model) for _ in graph]
    for node, (person, opinion) in enumerate(zip(people, start.tolist(), strict=True)):
        person.opinion, person.neighbors = opinion, [people[other] for other in graph[node]]
    return lambda: model.agents.shuffle_do("step"), lambda: [person.opinion for person in people]
