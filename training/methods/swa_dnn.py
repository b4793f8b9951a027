"""`swa-dnn`: a deep network with stochastic weight averaging (Li, Xia, Zhang, Tang and Ye)."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Literal

import numpy as np
from scipy.special import logit

from churnwatch.features.errors import ChurnwatchError
from churnwatch.training.methods.base import ChurnClassifier, check_choice
from churnwatch.training.methods.graph import Graph
from churnwatch.training.methods.sample import Floats, Rows, Sample
from churnwatch.training.methods.scaling import Scaling
from churnwatch.training.methods.selection import most_associated

try:
    import torch
    from torch.optim.swa_utils import AveragedModel
except ImportError:
    raise ChurnwatchError("swa-dnn needs PyTorch. Install it with `pip install 'churnwatch[torch]'`.") from None

FIRST_RATE = 0.1
CYCLE_RATES = (0.003, 0.001)
MIN_BATCH = 32
MAX_BATCHES = 64  # an epoch, so that large tables take no more steps than small ones


class SWADNN(ChurnClassifier):
    """SGD for `epochs` in all. After `first_epochs`, the weights at the end of each cycle join a running mean.

    In a cycle the rate is "cyclic", falling from 0.003 to 0.001, or "constant" at 0.003. `optimizer="adam"` trains
    the same network without averaging.
    """

    def __init__(
        self,
        n_inputs: int = 17,
        hidden: Sequence[int] = (8, 8, 8),
        epochs: int = 100,
        first_epochs: int = 30,
        cycle_epochs: int = 10,
        schedule: Literal["cyclic", "constant"] = "cyclic",
        optimizer: Literal["swa", "adam"] = "swa",
        random_state: int | None = 0,
    ) -> None:
        self.n_inputs = n_inputs
        self.hidden = hidden
        self.epochs = epochs
        self.first_epochs = first_epochs
        self.cycle_epochs = cycle_epochs
        self.schedule = schedule
        self.optimizer = optimizer
        self.random_state = random_state

    def rate(self, epoch: int) -> float:
        """SGD's learning rate in an epoch, counted from 0."""
        if epoch < self.first_epochs:
            return FIRST_RATE
        position = (epoch - self.first_epochs) % self.cycle_epochs if self.schedule == "cyclic" else 0
        return float(np.linspace(*CYCLE_RATES, self.cycle_epochs)[position])

    def _fit(self, sample: Sample) -> None:
        check_choice("schedule", self.schedule, ("cyclic", "constant"))
        check_choice("optimizer", self.optimizer, ("swa", "adam"))
        if self.optimizer == "swa" and self.first_epochs + self.cycle_epochs > self.epochs:
            raise ValueError("`epochs` must leave room for a cycle after `first_epochs`.")
        self.scaling_ = Scaling.standard(sample.rows, most_associated(sample, self.n_inputs))
        generator = torch.Generator().manual_seed(int(np.random.default_rng(self.random_state).integers(2**31)))
        network = self._new_network(sample.churn_rate, generator)
        averaged = AveragedModel(network)
        optimizer = (torch.optim.SGD if self.optimizer == "swa" else torch.optim.Adam)(network.parameters())
        parts = (self.scaling_(sample.rows), sample.labels[:, None], sample.weights[:, None] / sample.weights.mean())
        tensors = [torch.tensor(part, dtype=torch.float32) for part in parts]
        batches = min(MAX_BATCHES, -(-len(sample) // MIN_BATCH))
        for epoch in range(self.epochs):
            if self.optimizer == "swa":
                optimizer.param_groups[0]["lr"] = self.rate(epoch)
            order = torch.randperm(len(sample), generator=generator)
            for rows, labels, weights in zip(*(part[order].tensor_split(batches) for part in tensors), strict=True):
                optimizer.zero_grad()
                torch.nn.functional.binary_cross_entropy_with_logits(network(rows), labels, weights).backward()
                optimizer.step()
            cycled = epoch + 1 - self.first_epochs
            if self.optimizer == "swa" and cycled > 0 and cycled % self.cycle_epochs == 0:
                averaged.update_parameters(network)
        self.n_averaged_ = int(averaged.n_averaged)
        self.network_ = (averaged.module if self.n_averaged_ else network).double().requires_grad_(False)

    def _new_network(self, churn_rate: float, generator: torch.Generator) -> torch.nn.Sequential:
        layers = [torch.nn.Linear(*sizes) for sizes in pairwise([len(self.scaling_.columns), *self.hidden, 1])]
        for layer in layers:
            torch.nn.init.xavier_uniform_(layer.weight, generator=generator)
            torch.nn.init.zeros_(layer.bias)
        # Starting at the churn rate keeps the first steps from switching off so narrow a network's units.
        torch.nn.init.constant_(layers[-1].bias, logit(churn_rate))
        return torch.nn.Sequential(*(part for layer in layers[:-1] for part in (layer, torch.nn.ReLU())), layers[-1])

    def _log_odds(self, rows: Rows) -> Floats:
        return self.network_(torch.from_numpy(self.scaling_(rows)))[:, 0].numpy()

    def write_graph(self, graph: Graph, rows: str) -> str:
        values = self.scaling_.write_graph(graph, rows)
        for layer in self.network_.children():
            if isinstance(layer, torch.nn.Linear):
                values = graph.affine(values, layer.weight.numpy().T, layer.bias.numpy())
            else:
                values = graph.op("Relu", values)
        return values
