"""Four small neural networks for tabular data.

Each takes scaled numbers and category codes, and returns a logit per class.
"""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

_WIDTH = 8
_HIDDEN = 64


class _Embeddings(nn.Module):
    """An embedding for each numeric feature and for each level of each category."""

    offsets: Tensor

    def __init__(self, numbers: int, levels: Sequence[int], width: int) -> None:
        super().__init__()
        self.register_buffer("offsets", torch.tensor([0, *levels]).cumsum(0)[:-1])
        self.codes = nn.Embedding(sum(levels) + 1, width)
        nn.init.normal_(self.codes.weight, std=0.05)
        self.numbers = nn.Parameter(torch.randn(numbers, width) * 0.05)

    def forward(self, numbers: Tensor, codes: Tensor) -> Tensor:
        return torch.cat([numbers[:, :, None] * self.numbers, self.codes(codes + self.offsets)], dim=1)


class _Inputs(nn.Module):
    """The numeric features, concatenated with the categories' embeddings."""

    def __init__(self, numbers: int, levels: Sequence[int], width: int = _WIDTH) -> None:
        super().__init__()
        self.embeddings = _Embeddings(0, levels, width)
        self.size = numbers + len(levels) * width

    def forward(self, numbers: Tensor, codes: Tensor) -> Tensor:
        return torch.cat([numbers, self.embeddings(numbers[:, :0], codes).flatten(1)], dim=1)


def _deep(inputs: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(
        nn.Linear(inputs, 2 * _HIDDEN),
        nn.ReLU(),
        nn.Dropout(0.1),
        nn.Linear(2 * _HIDDEN, _HIDDEN),
        nn.ReLU(),
        nn.Linear(_HIDDEN, outputs),
    )


class WideDeep(nn.Module):
    """Cheng and others, 2016: a linear model plus a deep one."""

    def __init__(self, numbers: int, levels: Sequence[int], classes: int) -> None:
        super().__init__()
        self.wide = _Embeddings(numbers, levels, classes)
        self.inputs = _Inputs(numbers, levels)
        self.deep = _deep(self.inputs.size, classes)

    def forward(self, numbers: Tensor, codes: Tensor) -> Tensor:
        logits: Tensor = self.wide(numbers, codes).sum(dim=1) + self.deep(self.inputs(numbers, codes))
        return logits


class DeepFM(nn.Module):
    """Guo and others, 2017: a factorisation machine and a deep model on shared vectors."""

    def __init__(self, numbers: int, levels: Sequence[int], classes: int) -> None:
        super().__init__()
        self.wide = _Embeddings(numbers, levels, classes)
        self.embeddings = _Embeddings(numbers, levels, _WIDTH)
        self.pairs = nn.Linear(_WIDTH, classes, bias=False)
        self.deep = _deep((numbers + len(levels)) * _WIDTH, classes)

    def forward(self, numbers: Tensor, codes: Tensor) -> Tensor:
        vectors = self.embeddings(numbers, codes)
        pairs = (vectors.sum(dim=1) ** 2 - (vectors**2).sum(dim=1)) / 2
        logits: Tensor = (
            self.wide(numbers, codes).sum(dim=1) + self.pairs(pairs) + self.deep(vectors.flatten(1))
        )
        return logits


class DeepCross(nn.Module):
    """Wang and others, 2017: layers that multiply the input by itself, beside a deep model."""

    def __init__(self, numbers: int, levels: Sequence[int], classes: int) -> None:
        super().__init__()
        self.inputs = _Inputs(numbers, levels)
        size = self.inputs.size
        self.crosses = nn.ModuleList(nn.Linear(size, 1, bias=False) for _ in range(3))
        self.biases = nn.Parameter(torch.zeros(3, size))
        self.deep = _deep(size, classes)
        self.head = nn.Linear(size, classes)

    def forward(self, numbers: Tensor, codes: Tensor) -> Tensor:
        crossed = first = self.inputs(numbers, codes)
        for cross, bias in zip(self.crosses, self.biases, strict=True):
            crossed = first * cross(crossed) + bias + crossed
        logits: Tensor = self.head(crossed) + self.deep(first)
        return logits


def sparsemax(scores: Tensor) -> Tensor:
    """Like softmax, but most entries are exactly zero (Martins and Astudillo, 2016)."""
    ordered = scores.sort(dim=1, descending=True).values
    thresholds = (ordered.cumsum(dim=1) - 1) / torch.arange(1, scores.shape[1] + 1)
    return (scores - thresholds.max(dim=1, keepdim=True).values).clamp(min=0)


class _Gated(nn.Sequential):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__(nn.Linear(inputs, 2 * outputs, bias=False), nn.BatchNorm1d(2 * outputs), nn.GLU())


class TabNet(nn.Module):
    """Arik and Pfister, 2021: at each of three steps, attention picks a few features to decide on."""

    _STEPS = 3
    _PART = 16
    _RELAXATION = 1.3

    def __init__(self, numbers: int, levels: Sequence[int], classes: int) -> None:
        super().__init__()
        self.inputs = _Inputs(numbers, levels, 3)
        part = self._PART
        size = self.inputs.size
        self.normalise = nn.BatchNorm1d(size)
        self.shared = nn.Linear(size, 4 * part, bias=False)
        self.first = nn.ModuleList(
            nn.Sequential(nn.BatchNorm1d(4 * part), nn.GLU()) for _ in range(self._STEPS + 1)
        )
        self.second = nn.ModuleList(_Gated(2 * part, 2 * part) for _ in range(self._STEPS + 1))
        self.attention = nn.ModuleList(
            nn.Sequential(nn.Linear(part, size, bias=False), nn.BatchNorm1d(size)) for _ in range(self._STEPS)
        )
        self.head = nn.Linear(part, classes)

    def forward(self, numbers: Tensor, codes: Tensor) -> Tensor:
        inputs = self.normalise(self.inputs(numbers, codes))
        unused = torch.ones_like(inputs)
        decided = torch.zeros(len(inputs), self._PART)
        _, state = self._transform(0, inputs)
        for step, attention in enumerate(self.attention, start=1):
            mask = sparsemax(attention(state) * unused)
            unused = unused * (self._RELAXATION - mask)
            decision, state = self._transform(step, mask * inputs)
            decided = decided + decision.relu()
        logits: Tensor = self.head(decided)
        return logits

    def _transform(self, step: int, inputs: Tensor) -> tuple[Tensor, Tensor]:
        hidden = self.first[step](self.shared(inputs))
        hidden = (hidden + self.second[step](hidden)) * math.sqrt(0.5)
        return hidden[:, : self._PART], hidden[:, self._PART :]
