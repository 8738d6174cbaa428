"""The rival rules' defaults: the best that `python -m experiments tuning` found."""

from tramjax.tasks.base import Examples


def _gradient(*values: float, **more: float) -> dict[str, float]:
    names = ("rate", "input_scale", "recurrent_scale", "decay", "restart_after")
    return dict(zip(names, values, strict=True)) | more


DEFAULTS: dict[str, dict[str, dict[str, float]]] = {
    "logic": {
        "own": _gradient(0.05, 1.0, 0.5, 0.0, 100),
        "cell": _gradient(0.02, 1.0, 0.5, 0.0, 100),
        "tram-continuous": _gradient(0.05, 0.5, 0.2, 0.0, 30),
        "rbp": _gradient(0.05, 0.5, 0.2, 0.0, 30),
        "neumann": _gradient(0.05, 0.5, 0.2, 0.0, 30),
        "jacobian-free": _gradient(0.05, 0.5, 0.5, 0.0003, 300),
        "bptt": _gradient(0.4, 0.5, 0.2, 0.003, 30),
        "truncated-bptt": _gradient(0.1, 1.0, 0.5, 0.003, 100),
        "equilibrium": _gradient(0.1, 1.0, 1.0, 0.0003, 30, nudge=0.1),
        "boltzmann": _gradient(0.4, 0.5, 0.2, 0.003, 30),
        "straight-through": _gradient(0.1, 2.0, 0.2, 0.003, 300, stability=0.03),
        "chir": {"hidden_sweeps": 4, "output_sweeps": 2, "restart_after": 5},
    },
    "samples": {
        "own": _gradient(0.003, 0.5, 0.5, 0.0003, 0),
        "cell": _gradient(0.003, 1.0, 0.5, 0.0, 0),
        "tram-continuous": _gradient(0.003, 0.5, 0.5, 0.0003, 0),
        "rbp": _gradient(0.003, 0.5, 0.5, 0.0003, 0),
        "neumann": _gradient(0.003, 0.5, 0.5, 0.0003, 0),
        "jacobian-free": _gradient(0.05, 1.0, 0.5, 0.0, 0),
        "bptt": _gradient(0.003, 0.5, 0.5, 0.0003, 0),
        "truncated-bptt": _gradient(0.003, 0.5, 0.5, 0.0003, 0),
        "equilibrium": _gradient(0.003, 0.5, 0.2, 0.0, 0, nudge=1.0),
        "boltzmann": _gradient(0.05, 1.0, 0.5, 0.0, 0),
        "straight-through": _gradient(0.02, 1.0, 0.5, 0.0003, 0, stability=1.0),
        "chir": {"hidden_sweeps": 4, "output_sweeps": 2, "restart_after": 5},
    },
    "memories": dict.fromkeys(("bptt", "rbp", "own"), _gradient(0.01, 0, 1, 0, 0)),
    "sequences": {
        "own": _gradient(0.05, 0.5, 0.5, 0.0003, 300),
        "cell": _gradient(0.02, 1.0, 0.5, 0.0, 300, batch=16),
        "bptt": _gradient(0.05, 0.5, 0.5, 0.0003, 300),
        "truncated-bptt": _gradient(0.05, 0.5, 0.5, 0.0003, 300),
        "straight-through": _gradient(0.05, 1.0, 1.0, 0.003, 30, stability=1.0),
    },
}


def tuned(name: str, task: Examples) -> dict[str, float]:
    batch = 32 if task.family == "samples" or task.count > 256 else 0
    return {"batch": batch} | DEFAULTS[task.family][name]
