"""The trainable conditional random field over columns, solved by unrolled mean-field steps."""

from collections.abc import Sequence

import numpy as np
import torch
from scipy.spatial import KDTree
from torch import Tensor, nn

from surfaceseg.geometry.cube_sphere import cube_sphere

WINDOW = 1.75  # in grid steps: about the eight neighbours of a column


def grid_positions(level: int) -> np.ndarray:
    """(V, 3) column positions on a sphere whose quads have a mean area of one. Distances on it know no seams."""
    sphere = cube_sphere(level)
    return sphere.points * np.sqrt(len(sphere.quads) / (4 * np.pi))


class CRF(nn.Module):
    """Energy = -logits + w_p mu(n, n') k(i, j), for positions n, n' on columns i, j no further apart than the window.

    k = exp(-|p_i - p_j|^2 / 2 theta_1^2 - |prob_i - prob_j|^2 / 2 theta_2^2) + w_1 exp(-|p_i - p_j|^2 / 2 theta_3^2)
    mu = -exp(-(n - n')^2 / theta_comp^2)
    """

    neighbours: Tensor
    in_window: Tensor
    distances_squared: Tensor

    def __init__(self, level: int, iterations: int, values: Sequence[float] = (1,) * 6, window: float = WINDOW) -> None:
        super().__init__()
        self.iterations = iterations
        # w_p, w_1, theta_1, theta_2, theta_3, theta_comp; logarithms keep them positive.
        self.log_values = nn.Parameter(torch.tensor(values, dtype=torch.float32).log())
        positions = grid_positions(level)
        tree = KDTree(positions)
        distances, neighbours = tree.query(
            positions, tree.query_ball_point(positions, window, return_length=True).max()
        )
        self.register_buffer("neighbours", torch.tensor(neighbours[:, 1:]), persistent=False)  # (V, K)
        self.register_buffer("in_window", torch.tensor(distances[:, 1:] <= window), persistent=False)
        self.register_buffer("distances_squared", torch.tensor(distances[:, 1:] ** 2).float(), persistent=False)

    def around(self, values: Tensor) -> Tensor:
        """(B, V, K, ...) at each column's neighbours, from (B, V, ...) values."""
        return values.index_select(1, self.neighbours.ravel()).unflatten(1, self.neighbours.shape)

    def smooth(self, values: Tensor) -> Tensor:
        """The mean of (B, V) values over each column's window."""
        return (values + (self.around(values) * self.in_window).sum(-1)) / (1 + self.in_window.sum(-1))

    def forward(self, logits: Tensor) -> Tensor:
        """(B, V, Z) logits of the marginals, from the network's (B, V, Z) logits."""
        w_p, w_1, theta_1, theta_2, theta_3, theta_comp = self.log_values.exp()
        probabilities = logits.softmax(-1)
        unlike = (self.around(probabilities) - probabilities[:, :, None]).square().sum(-1)
        appearance = torch.exp(-self.distances_squared / (2 * theta_1**2) - unlike / (2 * theta_2**2))
        kernel = (appearance + w_1 * torch.exp(-self.distances_squared / (2 * theta_3**2))) * self.in_window
        n = torch.arange(logits.shape[-1], device=logits.device)
        compatibility = -torch.exp(-((n[:, None] - n) ** 2) / theta_comp**2)
        marginals = logits
        for _ in range(self.iterations):
            message = (kernel[..., None] * self.around(marginals.softmax(-1))).sum(2)
            marginals = logits - w_p * message @ compatibility
        return marginals
