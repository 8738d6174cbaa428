"""The rules that hand a gradient, or an estimate of one, to an optimiser."""
