"""The learning rules compared, their tuning, and five papers replicated."""
