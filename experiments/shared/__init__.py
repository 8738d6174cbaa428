"""What the experiments share: public data, sweeps, other tools, and the tables in the docs."""
