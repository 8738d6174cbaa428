"""Nets and their dynamics."""

from tramjax.nets.answers import Head, Prediction, Settling
from tramjax.nets.base import Net, Sizes
from tramjax.nets.binary import BinaryNet, BoltzmannNet, Trajectory, random_net, settle, step
from tramjax.nets.classic import Elman, Gru, Jordan, Lstm, Mlp, Mtrnn
from tramjax.nets.flax_cell import CellNet
from tramjax.nets.leaky import LeakyNet
from tramjax.nets.loop import rollout
from tramjax.nets.rate import EchoNet, RateNet
from tramjax.nets.series import SeriesNet
from tramjax.nets.solvers import Solver, fixed_point
from tramjax.nets.weights import ContinuousNet, SequenceNet, connectivity

__all__ = [
    "BinaryNet",
    "BoltzmannNet",
    "CellNet",
    "ContinuousNet",
    "EchoNet",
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
