import numpy as np
import pytest
import torch

from surfaceseg.surface.crf import CRF, WINDOW, grid_positions
from surfaceseg.surface.settings import RECIPES

VALUES = (0.3, 0.7, 1.5, 0.4, 2.5, 2.0)


def dense_crf(logits, positions, window, iterations):
    """Mean-field inference, written out pair by pair from the energy."""
    w_p, w_1, theta_1, theta_2, theta_3, theta_comp = VALUES
    count, length = logits.shape
    mu = np.array([[-np.exp(-((n - m) ** 2) / theta_comp**2) for m in range(length)] for n in range(length)])
    prob = q = np.exp(logits) / np.exp(logits).sum(1, keepdims=True)
    for _ in range(iterations):
        energy = -logits.copy()
        for i in range(count):
            for j in range(count):
                apart = np.sum((positions[i] - positions[j]) ** 2)
                if i != j and apart <= window**2:
                    unlike = np.sum((prob[i] - prob[j]) ** 2)
                    k = np.exp(-apart / (2 * theta_1**2) - unlike / (2 * theta_2**2))
                    energy[i] += w_p * (k + w_1 * np.exp(-apart / (2 * theta_3**2))) * mu @ q[j]
        q = np.exp(-energy) / np.exp(-energy).sum(1, keepdims=True)
    return q


@pytest.mark.parametrize("window", [WINDOW, 100.0])
def test_matches_a_naive_dense_crf(window):
    logits = np.random.default_rng(0).normal(0, 2, (98, 7))
    ours = CRF(2, 3, VALUES, window)(torch.tensor(logits[None]).float()).softmax(-1)[0]
    np.testing.assert_allclose(ours.detach(), dense_crf(logits, grid_positions(2), window, 3), atol=1e-4)


def test_gradients_match_finite_differences_for_logits_and_all_six_values():
    crf = CRF(1, 2, VALUES).double()
    logits = torch.tensor(np.random.default_rng(1).normal(size=(1, 26, 4)), requires_grad=True)
    values = crf.log_values.detach().clone().requires_grad_()
    assert torch.autograd.gradcheck(
        lambda x, v: torch.func.functional_call(crf, {"log_values": v}, x), (logits, values)
    )
    crf(logits).square().sum().backward()
    assert (crf.log_values.grad.abs() > 1e-6).all()


@pytest.mark.parametrize("column", [0, 7, 40])  # a cube's corner among them
def test_with_the_papers_values_a_lone_outlier_joins_its_neighbours(column):
    logits = torch.zeros(1, 98, 16)
    logits[..., 4] = 4
    logits[0, column, 13] = 6
    assert (CRF(2, 3, RECIPES["zhou-mean-shape"].crf)(logits).argmax(-1) == 4).all()
