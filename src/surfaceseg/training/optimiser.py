"""The optimisers. With minutes to train, steps are few, and Muon is made to get far in few steps."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from surfaceseg.errors import SurfaceSegError

_ADAM_SHARE = 0.3  # of Muon's rate


def orthogonalised(matrix: Tensor) -> Tensor:
    """The matrix with its singular values pushed to about 1, by Jordan et al.'s Newton-Schulz iteration."""
    if matrix.shape[0] > matrix.shape[1]:
        return orthogonalised(matrix.T).T
    x = matrix / (matrix.norm() + 1e-12)
    for _ in range(5):
        gram = x @ x.T
        x = torch.addmm(x, torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445)
    return x


class Muon(torch.optim.Optimizer):
    """Nesterov momentum, orthogonalised for each convolution. Torch's own is too recent and takes only matrices."""

    def __init__(self, weights: Iterable[Tensor], decay: float = 0.05) -> None:
        super().__init__(weights, {"lr": 0.0, "decay": decay})

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            for weight in group["params"]:
                if weight.grad is None:
                    continue
                if not self.state[weight]:
                    self.state[weight]["momentum"] = torch.zeros_like(weight)
                momentum = self.state[weight]["momentum"].lerp_(weight.grad, 0.1)
                update = orthogonalised(weight.grad.lerp(momentum, 0.9).flatten(1)).reshape(weight.shape)
                weight.mul_(1 - group["lr"] * group["decay"]).sub_(update, alpha=group["lr"])


class Optimiser:
    """Muon for the convolutions and Adam for the rest, or Adam alone."""

    def __init__(self, network: nn.Module, adam_only: bool) -> None:
        self.network = network
        hidden = {
            name for name, p in network.named_parameters() if p.ndim == 5 and ".head." not in name and not adam_only
        }
        rest = [p for name, p in network.named_parameters() if name not in hidden]
        self.parts: list[tuple[torch.optim.Optimizer, float]] = [
            (torch.optim.Adam(rest), 1 if adam_only else _ADAM_SHARE)
        ]
        if hidden:
            self.parts.append((Muon(p for name, p in network.named_parameters() if name in hidden), 1))

    def step(self, loss: Tensor, rate: float) -> None:
        self.network.zero_grad()
        loss.backward()
        for part, share in self.parts:
            part.param_groups[0]["lr"] = rate * share
            part.step()

    def is_finite(self) -> bool:
        return all(bool(tensor.isfinite().all()) for tensor in self.network.state_dict().values())

    def state(self) -> dict[str, np.ndarray]:
        """The network's tensors, and the moments of each of its weights."""
        tensors = {f"network/{name}": tensor for name, tensor in self.network.state_dict().items()}
        for name, weights in self.network.named_parameters():
            for part, _ in self.parts:
                tensors |= {f"{key}/{name}": tensor for key, tensor in part.state.get(weights, {}).items()}
        return {name: np.array(tensor.detach().cpu().numpy(), order="C") for name, tensor in tensors.items()}

    def restore(self, state: dict[str, np.ndarray]) -> None:
        groups: dict[str, dict[str, Tensor]] = defaultdict(dict)
        for path, array in state.items():
            key, _, name = path.partition("/")
            groups[key][name] = torch.from_numpy(array.copy())
        try:
            self.network.load_state_dict(groups.pop("network", {}))
            named = dict(self.network.named_parameters())
            for key, tensors in groups.items():
                part = self.parts[1 if key == "momentum" else 0][0]  # Muon's, or one of Adam's
                for name, tensor in tensors.items():
                    weights = named[name]
                    part.state[weights][key] = tensor if key == "step" else torch.empty_like(weights).copy_(tensor)
        except (RuntimeError, KeyError, IndexError):
            raise SurfaceSegError("The checkpoint is damaged: delete it, and training will start anew.") from None


def schedule(fraction: float) -> float:
    """The share of the full rate, `fraction` of the way through a run: a short rise, a plateau and a long fall."""
    return min(0.1 + fraction / 0.03, 1, (1.01 - fraction) / 0.7)
