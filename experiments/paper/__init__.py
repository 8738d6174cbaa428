"""TRAM's paper: its claims and figures, and the `tuned` preset on its tasks."""
