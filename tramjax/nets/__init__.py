"""Nets and their dynamics."""

from tramjax.nets.base import Net, Prediction, Settling
from tramjax.nets.binary import BinaryNet, Trajectory, random_net, rollout, settle, step
from tramjax.nets.weights import connectivity

__all__ = [
    "BinaryNet",
    "Net",
    "Prediction",
    "Settling",
    "Trajectory",
    "connectivity",
    "random_net",
    "rollout",
    "settle",
    "step",
]
