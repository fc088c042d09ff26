"""What a learner with features adds to its regression: the sparse model, fed with tokens."""

import copy
import math
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple, Self

import numpy as np

from optimist.arrays import Floats, Ints
from optimist.features.named import ACTION_CACHE_BYTES
from optimist.features.rows import Item, RowCache, items_of
from optimist.models.tokens import Tokenizer
from optimist.stats.events import Rewards
from optimist.stats.evidence import Evidence
from optimist.stats.fields import FEATURES, FIRST_CATEGORY, FIRST_NUMBER, ROLES, Role
from optimist.stats.sparse import Pairs, Scale, SparseModel
from optimist.stored import Stored

ACTION_TOKENS, CONTEXT_TOKENS = 48, 128
CELLS_AT_ONCE = 2**15
MIN_OFFSET = 0.2  # a factor applies to the regression's mean, or to this share of the usual one if that is more


class Rows(NamedTuple):
    """Logged decisions, as the sparse model takes them."""

    contexts: list[list[Item]]
    actions: list[bytes]  # packed named features, with the id
    means: Floats  # what the regression predicts


class Adjustment(NamedTuple):
    """What the sparse model makes of the regression's predictions, each as [requests, arms]."""

    mean: Floats
    gain: Floats  # what the regression's errors are multiplied by
    variance: Floats  # the sparse model's own


class LongTail(Stored):
    """Learns the merit of each item, category and word, and their crosses with the context, in bounded memory."""

    STORED = {"model": "_model", "contexts": "_contexts", "actions": "_actions", "since": "_since"}

    def __init__(self, evidence: Evidence, *, scores_items: bool) -> None:
        """Where each arm has a regression, that knows the arm's own merit, and this does not `scores_items`."""
        self._evidence, self._scores_items = evidence, scores_items
        self._model, self._since = (
            SparseModel(scores_items=scores_items),
            math.inf,
        )  # it knows of no decision before then
        self._contexts, self._actions = Tokenizer("context", CONTEXT_TOKENS), Tokenizer("action", ACTION_TOKENS)
        self._action_tokens = RowCache(lambda packed: self._actions.of_action(items_of(packed)), ACTION_CACHE_BYTES)
        self._waiting: Counter[bytes] = Counter()  # in a fork: pending decisions, by action

    # Learning

    def fade(self, factor: float) -> None:
        """Scale down the evidence."""
        self._model.fade(factor)

    def follow(self, context_steps: dict[str, float], action_steps: dict[str, float]) -> None:
        """Take what the regression's columns show of the numbers' spreads. See `Tokenizer.follow`."""
        self._contexts.follow(context_steps)
        if self._actions.follow(action_steps):
            self._action_tokens.clear()

    def add_decisions(self, at: float, rows: Rows, seen: Floats, *, are_imported: bool) -> None:
        """Add decisions, before the evidence has them. Their rewards count as 0 from when they should have come."""
        evidence, self._since = self._evidence, min(self._since, at)
        self._observe(rows, at)
        if evidence.missing_is_zero:
            due = 0.0 if are_imported else evidence.delays.as_exponential()[0]
            known = 1 - due
        else:
            known, due = 0.0, evidence.response_rate
        self._fit_if_due(at, of_rewards=False)
        self._add_exposure(at, rows, known * seen, due * seen)

    def add_rewards(self, at: float, rows: Rows, rewards: Rewards) -> None:
        """Add rewards, once the evidence has them."""
        if self._model.is_empty:
            return
        weights = self._evidence.forgetting.weights(rewards.decided_at) * (rewards.decided_at >= self._since)
        if not self._evidence.missing_is_zero:
            self._add_exposure(at, rows, weights * rewards.first, -weights * rewards.first)
        amounts = weights * (rewards.values - rewards.previous)
        for part, pairs in self._chunks(rows.contexts, rows.actions):
            self._model.add_rewards(pairs, amounts[part])
        self._fit_if_due(at, of_rewards=True)

    # Deciding

    def adjust(
        self, now: float, contexts: list[list[Item]], sets: list[list[bytes]], mean: Floats
    ) -> Adjustment | None:
        """Adjust the regression's means for each request's actions, unless nothing has been learned."""
        if self._model.is_empty:
            return None
        scale, sizes = self._scale(now), np.array(list(map(len, sets)))
        actions = [packed for each in sets for packed in each]
        tokens = list(map(self._contexts.of_context, contexts))
        context_of, parts = np.repeat(np.arange(len(sets)), sizes), []
        for part, pairs in self._paired(tokens, actions, context_of, 16 * CELLS_AT_ONCE):
            waiting = np.array([self._waiting.get(packed, 0) for packed in actions[part]]) if self._waiting else 0.0
            parts.append(self._model.predict(pairs, scale, waiting * self._evidence.response_rate))
        item, item_variance, factor, relative_variance, novelty = np.concatenate(parts, axis=1)
        if self._scores_items:
            factor, relative_variance = factor * item * scale.base / scale.pooled, relative_variance + item_variance
        gain, variance, doubt = np.ones(mean.shape), np.zeros(mean.shape), np.zeros(mean.shape)
        exists = np.arange(mean.shape[1]) < sizes[:, None]
        gain[exists], variance[exists], doubt[exists] = factor, relative_variance, novelty * self._scores_items
        level = scale.pooled * _offsets(mean, scale)
        return Adjustment(mean + (gain - 1) * level, gain, (np.sqrt(variance) * gain * level + doubt * scale.size) ** 2)

    def fork(self) -> Self:
        """Return a copy that can take `add_pending` without touching this one."""
        fork = copy.copy(self)
        fork._waiting = Counter()
        return fork

    def add_pending(self, actions: list[bytes]) -> None:
        """Count decisions toward their items' exploration."""
        self._waiting.update(actions)

    # Reading

    @property
    def cells(self) -> int:
        """How many cells it has."""
        return self._model.cells

    def effects(
        self, now: float, context: list[Item], actions: list[bytes], mean: float
    ) -> dict[tuple[str, str], Floats]:
        """Return about what each pair of a context's and an action's feature adds to each action's mean."""
        if self._model.is_empty:
            return {}
        scale, tokens = self._scale(now), [self._contexts.of_context(context)]
        chunks = self._paired(tokens, actions, np.zeros(len(actions), np.intp), CELLS_AT_ONCE)
        logs = np.concatenate([self._model.effects(pairs, scale) for _, pairs in chunks])
        return self._by_features(logs.T * max(mean + scale.shift, MIN_OFFSET * scale.pooled))

    def spreads(self, now: float) -> dict[tuple[str, str], Floats]:
        """Return the mean square of what each such pair adds."""
        if self._model.is_empty:
            return {}
        scale = self._scale(now)
        return self._by_features(self._model.spreads(scale) * scale.pooled**2)

    def left_out(self, since: float) -> list[str]:
        """List the features that have had more tokens than fit, since that time."""
        return [name for side in (self._contexts, self._actions) for name, at in side.left_out.items() if at >= since]

    def _by_features(self, by_field: Floats) -> dict[tuple[str, str], Floats]:
        contexts, actions = self._contexts.names(), self._actions.names()
        ignored = [Role.CONTEXT] if self._scores_items else [Role.CONTEXT, Role.ITEM]
        sums: dict[tuple[str, str], Floats] = {}
        for field in (by_field.reshape(len(ROLES), -1).any(axis=1) & ~np.isin(ROLES, ignored)).nonzero()[0].tolist():
            context, action = contexts[field % FEATURES], actions[field // FEATURES]
            names = context, action or ("" if context else "id")
            sums[names] = sums.get(names, 0) + by_field[field]
        return sums

    def _scale(self, now: float) -> Scale:
        evidence = self._evidence
        delay_s = evidence.delays.as_exponential()[1] if evidence.missing_is_zero else math.inf
        outcomes = float(evidence.corrected(now).observed.sum())
        return self._model.scale(evidence.scale.moments(outcomes), outcomes, now, delay_s)

    def _observe(self, rows: Rows, at: float) -> None:
        """Let the tokenizers see the rows that may have a feature which is new to them, or too many tokens."""

        def is_unusual(tokens: bytes, side: Tokenizer) -> bool:
            features = tokens[8::16]
            return FIRST_CATEGORY in features or FIRST_NUMBER in features or len(features) >= side.max_tokens

        contexts = [items for items in rows.contexts if is_unusual(self._contexts.of_context(items), self._contexts)]
        self._contexts.observe(contexts, at)
        actions = [each for each in dict.fromkeys(rows.actions) if is_unusual(self._action_tokens[each], self._actions)]
        if self._actions.observe(map(items_of, actions), at):
            self._action_tokens.clear()

    def _fit_if_due(self, at: float, *, of_rewards: bool) -> None:
        if self._model.is_due_for_fit(of_rewards=of_rewards):
            self._model.fit(self._scale(at))

    def _add_exposure(self, at: float, rows: Rows, known: Floats, due: Floats) -> None:
        unsettled = self._evidence.unsettled(at)
        for part, pairs in self._chunks(rows.contexts, rows.actions):
            scale = self._scale(at)
            offsets = _offsets(rows.means[part], scale)
            self._model.add_exposure(at, pairs, scale, offsets, known[part], due[part], unsettled + part.start)

    def _chunks(self, contexts: list[list[Item]], actions: list[bytes]) -> Iterator[tuple[slice, Pairs]]:
        tokens = list(map(self._contexts.of_context, contexts))
        return self._paired(tokens, actions, np.arange(len(actions)), CELLS_AT_ONCE)

    def _paired(
        self, contexts: list[bytes], actions: list[bytes], context_of: Ints, cells: int
    ) -> Iterator[tuple[slice, Pairs]]:
        """Yield runs of actions with their contexts, each with about that many cells at most."""
        width, tokens = max(map(len, contexts)), list(map(self._action_tokens.__getitem__, actions))
        padded = np.frombuffer(b"".join([each.ljust(width, b"\0") for each in contexts]), np.uint64)
        sizes = np.array(list(map(len, tokens))) // 16
        step = max(cells // (width // 16 * int(sizes.max())), 1)
        for part in (slice(start, start + step) for start in range(0, len(actions), step)):
            joined = np.frombuffer(b"".join(tokens[part]), np.uint64).reshape(-1, 2)
            owners = np.repeat(np.arange(len(sizes[part])), sizes[part])
            yield part, Pairs(joined, owners, padded.reshape(len(contexts), -1, 2), context_of[part])


def _offsets(means: Floats, scale: Scale) -> Floats:
    """Return how many times as good as usual the regression takes each action to be."""
    offsets: Floats = np.maximum((means + scale.shift) / scale.pooled, MIN_OFFSET)
    return offsets
