"""A model of the long tail: a factor on the mean reward for each token of an action, crossed with each of the context.

Each such pair is a cell. It holds its decisions' rewards, and their exposure: what they would have earned without it,
in units of the base rate. Under a gamma prior, its factor is the ratio of the two, shrunk toward 1.

Factors that were learned from the same decisions can overshoot together, above all while rewards are late. So the base
rate and each item's own factor are always measured against the others as they are now, which corrects that.
"""

import math
from typing import NamedTuple

import numpy as np

from optimist.arrays import Floats, Ints
from optimist.stats import fields
from optimist.stats.fields import FEATURES, ROLES, Role
from optimist.stats.scale import RewardMoments
from optimist.stats.table import Keys, Table
from optimist.stored import Stored

MAX_CELLS = 2**17 - 1
STALE_DECISIONS = 100_000  # a cell that has not been used for this many is worth 1/e as much, when room is made
REFIT, MIN_REFIT, MAX_REFIT = 0.1, 20, 20_000  # variances are fitted after this growth, within these many events
FITTED_CELLS = 3_000  # of one field, at most
LOSS_SHIFT = 8.0  # rewards are raised by this many times their average negative part, so that means are positive
MAX_LOG = 7.0
CAUTIOUS_DECISIONS = 300

# A prior may be wrong, so whatever is new is tried a few times. It is tried more, the more decisions there have been
# for each of its like, measured against those that bring this many rewards.
NOVELTY_REWARDS = 50.0

# A cell's older evidence is dropped once a halving or a doubling since is this much more likely, as a logarithm.
# Items are tested, and the cells of fields with that much variance.
CHANGE_THRESHOLD, CHANGE_MIN_REWARDS, CHANGE_MIN_VARIANCE = 6.0, 10.0, 0.02

# The columns of a cell. Their order is part of the stored format.
_SUM, _EXPOSURE, _COUNT, _PENDING, _PENDING_COUNT, _LEVEL, _FIELD, _USED_AT, _MARK, _COLUMNS = *range(9), 11
_TOTALS, _WAITING, _MARKED = slice(_SUM, _PENDING), slice(_PENDING, _LEVEL), slice(_MARK, _COLUMNS)


class Pairs(NamedTuple):
    """Actions in their contexts, as tokens: [key, feature]. An action's first token is its item."""

    tokens: Keys  # of all the actions, one after another
    owners: Ints  # the pair that each of those belongs to
    contexts: Keys  # [contexts, tokens, 2], padded with zeros
    context_of: Ints  # each pair's


class Factors(NamedTuple):
    """What the model says of some pairs. Variances are those of the logarithms."""

    item: Floats  # the item's own factor
    item_variance: Floats
    rest: Floats  # the product of all others
    rest_variance: Floats
    novelty: Floats  # a further error, in typical rewards, where the item or a category has hardly been tried


class Scale(NamedTuple):
    """The size of rewards, as the model measures it at one moment."""

    size: float  # of a typical reward
    shift: float
    ceiling: float  # of the shifted rewards, outliers aside
    pooled: float  # the mean of the shifted rewards
    base: float  # the same for an action whose factors are all 1
    noise: float  # the variance of one reward, over the base rate squared
    prior: float  # a cell's prior is worth this many decisions, divided by its field's variance
    pending: float  # what the pending columns are to be multiplied by


class _Cells(NamedTuple):
    """The cells of some pairs, and their factors."""

    owners: Ints
    fields: Ints
    keys: Keys
    rows: Ints
    levels: Floats  # the factors above each that its exposure leaves out
    logs: Floats
    factors: Factors


class SparseModel(Stored):
    """The cells, their fields' variances, and the totals over all decisions."""

    STORED = {
        "cells": "_table",
        "totals": "_totals",
        "variances": "_variances",
        "usual_counts": "_usual_counts",
        "tokens": "_tokens",
        "events": "_events",
        "fitted_events": "_fitted_events",
        "pending_scale": "_pending_scale",
        "pending_at": "_pending_at",
    }

    def __init__(self, *, scores_items: bool) -> None:
        """Where something else knows each item's merit, its factor only keeps that out of the item's crosses."""
        self._scores_items = scores_items
        self._table, self._totals = Table(_COLUMNS), np.zeros(_COLUMNS)
        self._variances: Floats = np.zeros(0)  # by field
        self._usual_counts: Floats = np.zeros(0)  # by field: all decisions, divided by its cells
        self._tokens = np.zeros(2)  # of actions and of contexts, over all decisions
        self._events, self._fitted_events = np.zeros(2), np.zeros(2)  # decisions and rewards
        self._pending_scale, self._pending_at = 1.0, 0.0

    @property
    def is_empty(self) -> bool:
        """Whether it has yet to see a decision."""
        return not len(self._variances)

    @property
    def cells(self) -> int:
        """How many cells it has."""
        return self._table.size - 1

    def scale(self, moments: RewardMoments, outcomes: float, now: float, delay_s: float) -> Scale:
        """Measure the rewards, given the moments of all outcomes. Pending exposure falls with that time constant."""
        pending = self._pending_scale * math.exp(-max(now - self._pending_at, 0) / delay_s)
        shift = LOSS_SHIFT * max(moments.losses, -moments.mean)
        pooled = max(moments.mean + shift, 1e-6 * moments.size)
        earned, known, _ = _known(self._totals, shift, pending)
        # A prior is worth more decisions where rewards are rare. If they nearly always come, the policy did that.
        rarity = moments.rarity if moments.skew > 0 else 4.0
        # The regression may know far more, as after an upgrade. The first few decisions here must not overrule it.
        seen = float(self._totals[_COUNT])
        unseen = max(outcomes - seen, 0)
        caution = 1 + min(unseen, CAUTIOUS_DECISIONS) / (seen + rarity)
        base = float((earned + (rarity + unseen) * pooled) / (known + rarity + unseen))
        return Scale(
            size=moments.size,
            shift=shift,
            ceiling=max(moments.largest, moments.size) + shift,
            pooled=pooled,
            base=base,
            noise=moments.variance / pooled / base,
            prior=caution * rarity * pooled / base,
            pending=pending,
        )

    def predict(self, pairs: Pairs, scale: Scale, waiting: Floats | float = 0.0) -> Factors:
        """Return the factors. `waiting` counts further pending decisions on each pair's item."""
        return self._cells(pairs, scale, waiting, only_fitted=True).factors

    def effects(self, pairs: Pairs, scale: Scale) -> Floats:
        """Return the logarithm of each field's factor, as [pairs, fields]."""
        cells, effects = self._cells(pairs, scale, 0.0, only_fitted=True), np.zeros((len(pairs.context_of), len(ROLES)))
        np.add.at(effects, (cells.owners, cells.fields), cells.logs)
        return effects

    def spreads(self, scale: Scale) -> Floats:
        """Return the mean square of each field's part in the logarithm of a prediction."""
        cells = self._table.values[1:]
        earned, known, _ = _known(cells, scale.shift, scale.pending)
        field = cells[:, _FIELD].astype(np.intp)
        prior = scale.prior / (self._variances[field] + 1e-100)
        logs = np.log((prior + earned / scale.base) / (prior + known * cells[:, _LEVEL]))
        spreads: Floats = np.bincount(field, cells[:, _COUNT] * logs**2, len(ROLES)) / max(self._totals[_COUNT], 1e-9)
        return spreads

    def fade(self, factor: float) -> None:
        """Scale down the evidence."""
        for cells in (self._table.values, self._totals):
            cells[..., :_LEVEL] *= factor
            cells[..., _MARKED] *= factor

    def add_exposure(
        self, at: float, pairs: Pairs, scale: Scale, offsets: Floats, known: Floats, due: Floats, unsettled: float
    ) -> None:
        """Add decisions that other features make `offsets` times as good as usual.

        Each adds `known` outcomes at once, and `due` ones that are pending. That is negative when some arrive.
        About `unsettled` earlier decisions count as known, though their rewards are a moment away.
        """
        self._advance(at, scale)
        self._tokens += [len(pairs.tokens), int(np.count_nonzero(pairs.contexts[pairs.context_of, :, 1]))]
        self._events[0] += len(offsets)
        if self.is_empty:
            self.fit(scale)
        cells = self._cells(pairs, scale, 0.0, only_fitted=False)
        if self._scores_items:
            matters = (cells.fields == fields.ITEM_FIELD) | (self._variances.take(cells.fields) >= CHANGE_MIN_VARIANCE)
            tested, uses = np.unique(cells.rows[matters], return_counts=True)
            usual_shares = self._table.values[tested, _COUNT] / (self._totals[_COUNT] + 1e-9)
            self._notice_changes(tested, scale, unsettled * np.maximum(usual_shares, uses / len(offsets)))
        if self._table.size + len(cells.keys) > MAX_CELLS:
            self._make_room()
            cells = cells._replace(rows=self._table.find(cells.keys))
        if (is_new := cells.rows == 0).any():
            cells.rows[is_new] = self._table.insert(cells.keys[is_new])

        # No mean is above the largest reward. A prediction that is would leave its mark on every cell for good.
        expected = np.minimum(offsets * cells.factors.item * cells.factors.rest, scale.ceiling / scale.base)
        values, rows = self._table.values, cells.rows
        exposures = expected[cells.owners] / cells.levels / np.exp(cells.logs)
        for column, amounts in ((_EXPOSURE, known + due), (_PENDING, due / self._pending_scale)):
            if amounts.any():
                np.add.at(values[:, column], rows, amounts[cells.owners] * exposures)
                np.add.at(values[:, column + 1], rows, amounts[cells.owners])
                self._totals[column : column + 2] += amounts @ expected, amounts.sum()
        values[rows, _LEVEL], values[rows, _FIELD], values[rows, _USED_AT] = cells.levels, cells.fields, self._events[0]

    def add_rewards(self, pairs: Pairs, amounts: Floats) -> None:
        """Add rewards to the cells of their decisions."""
        owners, _, keys = _crossed(pairs, ROLES != Role.NONE)
        rows = self._table.find(keys)
        np.add.at(self._table.values[:, _SUM], rows, amounts[owners] * (rows != 0))
        self._totals[_SUM] += amounts.sum()
        self._events[1] += len(amounts)

    def is_due_for_fit(self, *, of_rewards: bool) -> bool:
        """Say whether the decisions, or the rewards, have grown enough to fit the variances again."""
        now, then = self._events[int(of_rewards)], self._fitted_events[int(of_rewards)]
        return bool(now - then >= min(max(REFIT * then, MIN_REFIT / (1 + 4 * of_rewards)), MAX_REFIT))

    def fit(self, scale: Scale) -> None:
        """Fit each field's variance."""
        self._fitted_events = self._events.copy()
        field = self._table.values[1:, _FIELD].astype(np.intp)
        sizes = np.bincount(field, minlength=len(ROLES))
        self._usual_counts = self._totals[_COUNT] / np.maximum(sizes, 1)
        sampled = (self._table.keys[1:] >> np.uint64(20)) % 1024 * sizes[field] < 1024 * FITTED_CELLS
        cells = self._table.values[1:][sampled]
        earned, known, _ = _known(cells, scale.shift, scale.pending)
        rewards, expected = earned / scale.base / scale.noise, known * cells[:, _LEVEL] / scale.noise
        prior = fields.priors(*self._tokens / self._events[0])
        variances = fields.fitted_variances(prior, field[sampled], rewards, expected, scale.prior / scale.noise)
        counts = np.bincount(field, self._table.values[1:, _COUNT], len(ROLES))
        self._variances = fields.limited(variances, counts / max(self._totals[_COUNT], 1e-9))

    def _cells(self, pairs: Pairs, scale: Scale, waiting: Floats | float, *, only_fitted: bool) -> _Cells:
        count = len(pairs.context_of)
        owners, field, keys = _crossed(pairs, self._variances > 0 if only_fitted else ROLES != Role.NONE)
        rows, roles = self._table.find(keys), ROLES.take(field)
        cells = self._table.values.take(rows, axis=0)
        earned, known, pending = _known(cells, scale.shift, scale.pending)
        prior = scale.prior / (self._variances.take(field) + 1e-100)
        earned = prior + earned / scale.base

        def product(logs: Floats, owned_by: Ints) -> Floats:
            total: Floats = np.exp(np.bincount(owned_by, logs, count).clip(-MAX_LOG, MAX_LOG))
            return total

        # From the top down: an item's categories, the item, and the item in each context.
        levels = np.ones(len(keys))
        categories, items = (roles == Role.CATEGORY).nonzero()[0], (roles == Role.ITEM).nonzero()[0]
        levels[items] = product(np.log(earned[categories] / (prior + known)[categories]), owners[categories])
        item_exposure = prior[items] + known[items] * levels[items]
        item = earned[items] / item_exposure
        if not self._scores_items:
            nested = (roles == Role.ITEM_IN_CONTEXT).nonzero()[0]
            levels[nested] = (levels[items] * item)[owners[nested]]
        ratios = earned / (prior + known * levels)
        logs = np.log(ratios)

        pending[items] += waiting
        pending *= levels
        variances = scale.noise / (earned + pending * ratios)
        item_variance = variances[items]
        # The better an item is known, the less its categories matter. The context alone changes no choice.
        variances[categories] *= ((prior[items] / (item_exposure + pending[items])) ** 2)[owners[categories]]
        variances[items] = variances[roles == Role.CONTEXT] = 0
        rest = product(logs * (roles != Role.ITEM), owners)
        merits = np.concatenate([items, categories])
        spare = self._usual_counts.take(field[merits]) / (NOVELTY_REWARDS * scale.prior)
        # A category has been tried at least as often as its item, even if its cell has since made room for others.
        tried = np.maximum(cells[merits, _COUNT], cells[items, _COUNT][owners[merits]])
        tried, novelty = tried + np.broadcast_to(waiting, count)[owners[merits]], np.zeros(count)
        np.maximum.at(novelty, owners[merits], spare / np.sqrt(1 + spare) / (1 + tried))
        factors = Factors(
            item, item_variance, rest, np.bincount(owners, variances, count).astype(float, copy=False), novelty
        )
        return _Cells(owners, field, keys, rows, levels, logs, factors)

    def _advance(self, at: float, scale: Scale) -> None:
        """Let pending exposure become known. The cells are rewritten only once the common factor is tiny."""
        self._pending_scale, self._pending_at = scale.pending, at
        if scale.pending < 1e-30:
            if self._totals[_PENDING]:
                self._table.values[:, _WAITING] *= scale.pending
                self._totals[_WAITING] *= scale.pending
            self._pending_scale = 1.0

    def _notice_changes(self, rows: Ints, scale: Scale, unsettled: Floats) -> None:
        """Run Page's sequential test on cells. A mark holds each one's totals from when it last looked unchanged.

        `unsettled` estimates how many of each one's decisions may yet be rewarded. A mark leaves those out, or their
        rewards would pass for a doubling.
        """
        cells = self._table.values[rows]
        totals, marks = cells[:, _TOTALS].copy(), cells[:, _MARKED]
        totals[:, 1:] -= self._pending_scale * cells[:, _WAITING]
        unit = scale.base * scale.noise
        before, since = ((part[:, _SUM] + scale.shift * part[:, _COUNT]) / unit for part in (marks, totals - marks))
        expected = (before + 1) * (totals - marks)[:, _EXPOSURE] / (marks[:, _EXPOSURE] + scale.noise)
        halved, doubled = expected / 2 - since * math.log(2), since * math.log(2) - expected
        # Rewards that are on their way would pass for a halving, so twice the estimate is allowed for.
        awaited = expected * 2 * unsettled / np.maximum((totals - marks)[:, _COUNT], 2 * unsettled + 1e-9)
        is_known = np.maximum(before, marks[:, _EXPOSURE] / scale.noise) >= CHANGE_MIN_REWARDS
        has_changed = is_known & (np.maximum(halved - awaited / 2, doubled) > CHANGE_THRESHOLD)
        dropped = marks * has_changed[:, None]
        self._table.values[rows, _TOTALS] -= dropped
        is_marked = (has_changed | ~is_known | (np.maximum(halved, doubled) < 0))[:, None]
        settled = totals - dropped
        settled[:, 1:] *= (1 - unsettled / np.maximum(settled[:, _COUNT], unsettled + 1e-9))[:, None]
        self._table.values[rows, _MARKED] = np.where(is_marked, settled, marks)

    def _make_room(self) -> None:
        """Keep the half of the cells that has most to say, and was used most lately."""
        cells = self._table.values
        variances = np.maximum(self._variances[cells[:, _FIELD].astype(np.intp)], fields.MIN_VARIANCE)
        worth = np.log(np.minimum(cells[:, _COUNT] * variances, 100) + 1e-100) + cells[:, _USED_AT] / STALE_DECISIONS
        worth[0] = np.inf
        self._table.keep(np.sort(np.argsort(-worth, kind="stable")[: MAX_CELLS // 2]))


def _crossed(pairs: Pairs, is_wanted: np.ndarray) -> tuple[Ints, Ints, Keys]:
    """Return the pair, the field and the key of each cell whose field is wanted."""
    contexts, features = pairs.context_of[pairs.owners], pairs.contexts[:, :, 1].view(np.intp)
    every_field = (pairs.tokens[:, 1].view(np.intp) * FEATURES)[:, None] + features.take(contexts, axis=0)
    wanted = is_wanted.take(every_field.ravel()).nonzero()[0]
    token, place = np.divmod(wanted, features.shape[1])
    keys = pairs.tokens[:, 0][token] * pairs.contexts[contexts[token], place, 0]
    return pairs.owners[token], every_field.take(wanted), keys


def _known(cells: Floats, shift: float, pending_scale: float) -> tuple[Floats, Floats, Floats]:
    """Return the shifted rewards of cells, the exposure whose outcome is known, and the rest."""
    pending, earned = pending_scale * cells[..., _PENDING], cells[..., _SUM]
    if shift:
        earned = earned + shift * (cells[..., _COUNT] - pending_scale * cells[..., _PENDING_COUNT])
    return np.maximum(earned, 0), np.maximum(cells[..., _EXPOSURE] - pending, 0), np.maximum(pending, 0)
