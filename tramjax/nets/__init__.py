"""Nets and their dynamics."""

from tramjax.nets.answers import Head, Prediction, Settling
from tramjax.nets.base import Net, Sizes
from tramjax.nets.binary import BinaryNet, Trajectory, random_net, settle, step
from tramjax.nets.boltzmann import BoltzmannNet
from tramjax.nets.classic import Elman, Gru, Jordan, Lstm, Mlp, Mtrnn
from tramjax.nets.continuous import ContinuousNet
from tramjax.nets.flax_cell import CellNet
from tramjax.nets.implicit import fixed_point
from tramjax.nets.leaky import LeakyNet
from tramjax.nets.rate import RateNet
from tramjax.nets.sequence import SequenceNet
from tramjax.nets.series import SeriesNet
from tramjax.nets.solvers import Settled, Solver
from tramjax.nets.weights import connectivity, rollout

__all__ = [
    "BinaryNet",
    "BoltzmannNet",
    "CellNet",
    "ContinuousNet",
    "Elman",
    "Gru",
    "Head",
    "Jordan",
    "LeakyNet",
    "Lstm",
    "Mlp",
    "Mtrnn",
    "Net",
    "Prediction",
    "RateNet",
    "SequenceNet",
    "SeriesNet",
    "Settled",
    "Settling",
    "Sizes",
    "Solver",
    "Trajectory",
    "connectivity",
    "fixed_point",
    "random_net",
    "rollout",
    "settle",
    "step",
]
