import numpy as np
import torch

from surfaceseg.geometry.cube_sphere import cube_sphere
from surfaceseg.networks import fold_normalisation
from surfaceseg.surface.column_net import ColumnNet, FaceConv, pad_faces
from surfaceseg.surface.settings import Settings

SPHERE = cube_sphere(4)


def on_faces(values):
    """(B, V, Z, C) as (6 B, C, n + 1, n + 1, Z)."""
    return torch.tensor(values[:, SPHERE.faces]).float().flatten(0, 1).movedim(-1, 1)


def test_padding_takes_each_column_from_the_right_neighbour_and_patient():
    values = np.random.default_rng(0).normal(size=(2, len(SPHERE.points), 3, 2))
    padded = pad_faces(on_faces(values)).movedim(1, -1).unflatten(0, (2, 6))
    np.testing.assert_allclose(padded, values[:, SPHERE.padded_faces], atol=1e-6)


def test_averaging_a_smooth_function_shows_no_seam():
    smooth = on_faces(np.repeat((SPHERE.points @ [0.6, -0.3, 0.74])[None, :, None, None], 3, axis=2))
    conv = FaceConv(1, 1)
    torch.nn.init.constant_(conv.weight, 1 / 27)
    # Zero padding would be off by a third along the edges, and a reversed edge by more.
    assert (conv(smooth) - smooth)[..., 1].abs().max() < 0.03


def test_a_column_sees_across_the_edge_of_its_face():
    torch.manual_seed(0)
    net = ColumnNet(Settings(column_widths=(4, 4), column_samples=8), channels=1).eval()
    samples = torch.randn(1, len(SPHERE.points), 8, 1, requires_grad=True)
    logits = net(samples, torch.tensor(SPHERE.points[None]).float())
    logits[0, SPHERE.faces[0, 1, 8]].sum().backward()
    seen = set(samples.grad[0].abs().sum((1, 2)).nonzero().ravel().tolist())
    assert seen - set(SPHERE.faces[0].ravel())
    assert not seen & set(SPHERE.faces[1].ravel())  # the opposite face


def test_folding_the_normalisation_changes_no_result():
    torch.manual_seed(0)
    net = ColumnNet(Settings(column_widths=(4, 6), column_samples=8), channels=1)
    inputs = 2 + 3 * torch.randn(1, len(SPHERE.points), 8, 1), torch.tensor(SPHERE.points[None]).float()
    net(*inputs)  # moves the running statistics off 0 and 1
    expected = net.eval()(*inputs)
    fold_normalisation(net)
    assert not any(isinstance(layer, torch.nn.BatchNorm3d) for layer in net.modules())
    torch.testing.assert_close(net(*inputs), expected, atol=1e-4, rtol=1e-4)
