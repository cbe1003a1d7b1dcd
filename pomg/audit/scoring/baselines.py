"""Scores of forecasts that need no policy. Each group is foreseen from the other groups."""

from collections.abc import Iterator

import numpy as np

from pomg.audit.scoring import rules
from pomg.kernel.api import Array

USUAL, CHANCE, REPEAT, CHANGE = "what others did", "chance", "staying put", "the usual change"
FOLDS = 20
FEWEST_PEERS, MOST_PEERS = 20, 200


def baselines(done: Array, before: Array, groups: Array, options: int) -> dict[str, Array]:
    """Each baseline's score for each decision.

    `before` is what each person would do by not changing, or NaN. `groups` are numbered from 0.
    `options` is their number for a choice, and 0 for a number.
    """
    known, folds = np.isfinite(done), groups % FOLDS
    scores = {USUAL: _usual(done, folds, options)}
    if options:
        scores[CHANCE] = np.full(len(done), np.log(options))
    usable = known & np.isfinite(before)
    done, before, folds = done[usable], before[usable], folds[usable]
    if usable.any():
        scores[REPEAT] = scores[USUAL].copy()
        scores[REPEAT][usable] = _repeat(done, before, folds, options)
    if usable.sum() >= FEWEST_PEERS:
        if not np.ptp(folds):  # within one group, others are all that there is to go by
            folds = np.arange(len(folds)) % FOLDS
        scores[CHANGE] = scores[USUAL].copy()
        scores[CHANGE][usable] = _change(done, before, folds, options)
    return scores


def _splits(folds: Array) -> Iterator[tuple[Array, Array]]:
    for fold in np.unique(folds):
        yield folds == fold, folds != fold


def _usual(done: Array, folds: Array, options: int) -> Array:
    known, scores = np.isfinite(done), np.full(len(done), np.nan)
    for ours, theirs in _splits(folds) if known.any() else ():
        ours, others = ours & known, done[theirs & known]
        if len(others) < 2:
            others = np.resize(done[known], max(2, known.sum()))
        if options:
            forecast = np.bincount(others.astype(int), minlength=options) / len(others)
        else:
            forecast = np.quantile(others, (np.arange(200) + 0.5) / 200, method="inverted_cdf")
        score = rules.log_score if options else rules.crps
        scores[ours] = score(np.tile(forecast, (ours.sum(), 1)), done[ours])
    return scores


def _repeat(done: Array, before: Array, folds: Array, options: int) -> Array:
    if not options:
        return np.abs(before - done)
    # Sure of a repeat as often as the other groups did repeat.
    hits, tries = np.bincount(folds, before == done), np.bincount(folds)
    stay = ((hits.sum() - hits + 0.5) / (tries.sum() - tries + 1))[folds, None]
    same = np.eye(options)[before.astype(int)]
    return rules.log_score(same * stay + (1 - same) * (1 - stay) / max(options - 1, 1), done)


def _change(done: Array, before: Array, folds: Array, options: int) -> Array:
    """Each person changes as others did from about the same place, whatever they saw.

    A policy that only adds noise to staying put can at best match this.
    """
    scores, rng = np.zeros(len(done)), np.random.default_rng(0)
    for ours, theirs in _splits(folds):
        if theirs.sum() < 2:
            theirs = theirs | ours
        if options:
            moves = np.full((options, options), 0.5 / options)
            np.add.at(moves, (before[theirs].astype(int), done[theirs].astype(int)), 1)
            chances = moves / moves.sum(axis=1, keepdims=True)
            scores[ours] = rules.log_score(chances[before[ours].astype(int)], done[ours])
        else:
            changes = (done - before)[theirs][_peers(before[ours], before[theirs], rng)]
            scores[ours] = rules.crps(before[ours, None] + changes, done[ours])
    return scores


def _peers(ours: Array, theirs: Array, rng: np.random.Generator) -> Array:
    """For each of our values, the places of the tenth of theirs that are next to it in rank."""
    count = min(np.clip(len(theirs) // 10, FEWEST_PEERS, MOST_PEERS), len(theirs))
    order = np.lexsort([rng.random(len(theirs)), theirs])
    low, high = (np.searchsorted(theirs[order], ours, side) for side in ("left", "right"))
    first = rng.integers(low, high + 1) - count // 2
    # Where many have the very same value, only they count.
    first = np.where(high - low >= count, np.clip(first, low, high - count), first)
    return order[np.clip(first, 0, len(theirs) - count)[:, None] + np.arange(count)]
