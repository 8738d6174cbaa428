"""One script for each figure. Each has `run(quick) -> table`, and most `plot(table)`."""
