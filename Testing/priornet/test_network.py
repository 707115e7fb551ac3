from dataclasses import replace

import pytest
import torch
from torch import nn

from surfaceseg.priornet.network import Pair, PriorNet, cosine_attention
from surfaceseg.priornet.settings import FUSIONS, RECIPES

NARROW = ((4, 4), (4, 8), (8, 8), (8, 8))


def pair(seed, shape=(8, 8, 8)):
    torch.manual_seed(seed)
    return Pair(torch.randn(2, *shape, 2), torch.randn(2, *shape), torch.randint(3, (2, *shape)))


def test_attention_weighs_each_position_by_the_cosine():
    image = torch.tensor([[3.0, 4]] * 4).T[None]
    template = torch.tensor([[6.0, 8], [-4, 3], [1, 0], [0, 0]]).T[None]
    torch.testing.assert_close(cosine_attention(image, template), image * torch.tensor([1, 0, 0.6, 0]))


def test_the_published_network_has_half_of_ciceks_channels_in_both_encoders():
    network = PriorNet(RECIPES["xie-3d"].settings, 29)
    image, template = (
        [(layer.in_channels, layer.out_channels) for layer in encoder.modules() if isinstance(layer, nn.Conv3d)]
        for encoder in (network.encoder, network.template_encoder)
    )
    assert [outputs for _, outputs in image] == [16, 32, 32, 64, 64, 128, 128, 256]
    assert template[0] == (1 + 28, 16) and template[1:] == image[1:]
    assert sum(isinstance(layer, nn.MaxPool3d) for layer in network.encoder.modules()) == 3


def test_the_published_template_is_its_image_and_a_masked_copy_for_each_structure():
    shown = pair(0)
    channels = PriorNet(replace(RECIPES["xie-3d"].settings, widths=NARROW), 3)._template_channels(shown)
    expected = [shown.template, shown.template * (shown.classes == 1), shown.template * (shown.classes == 2)]
    torch.testing.assert_close(channels, torch.stack(expected, dim=1))


@pytest.mark.parametrize("fusion", FUSIONS)
def test_every_ablation_but_one_listens_to_the_template_and_trains_all_its_weights(fusion):
    network = PriorNet(replace(RECIPES["xie-3d"].settings, widths=NARROW, fusion=fusion), 3)
    first, other = pair(0), pair(1)
    logits = network(first)
    assert logits.shape == (2, 8, 8, 8, 3)
    assert torch.equal(logits, network(other._replace(image=first.image))) == (fusion == "no template")
    logits.square().sum().backward()
    assert all(weights.grad.any() for weights in network.parameters())


def test_the_2d_network_sees_each_slice_alone():
    network, shown = PriorNet(replace(RECIPES["xie-2d"].settings, widths=NARROW), 3).eval(), pair(0, (3, 8, 8))
    torch.testing.assert_close(network(shown)[:, 1:2], network(Pair(*(part[:, 1:2] for part in shown))))
