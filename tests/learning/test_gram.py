import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from optimist.stats.gram import Gram


@given(st.lists(st.integers(1, 150), min_size=1, max_size=6), st.integers(1, 12), st.sampled_from([1e-3, 1, 100]))
def test_incremental_equals_batch(batches, dimensions, scale):
    rng = np.random.default_rng(sum(batches))
    gram = Gram(3, np.full(dimensions, 0.5))
    expected = np.tile(0.5 * np.eye(dimensions), (3, 1, 1))
    for rows in batches:
        blocks, vectors = rng.integers(3, size=rows), scale * rng.normal(size=(rows, dimensions))
        gram.add(blocks, vectors)
        np.add.at(expected, blocks, vectors[:, :, None] * vectors[:, None, :])
    np.testing.assert_allclose(gram.sigma, expected, atol=1e-9 * scale**2)
    np.testing.assert_allclose(gram.inverse @ expected, np.tile(np.eye(dimensions), (3, 1, 1)), atol=1e-7)
    information = np.linalg.slogdet(expected).logabsdet - dimensions * np.log(0.5)
    assert gram.information() == pytest.approx(information, abs=1e-7)


def test_the_largest_features_never_make_sigma_singular():
    gram = Gram(1, np.full(2, 1e-6))
    for _ in range(300):
        gram.add(np.zeros(64, int), np.full((64, 2), 1e6))
    assert np.linalg.eigvalsh(gram.inverse[0]).max() > 0
    along, across = gram.leverage(np.array([[1e6, 1e6], [1, -1]]))[:, 0]
    assert along < 1e-3
    assert 0 < across < np.inf
