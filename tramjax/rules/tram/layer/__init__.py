"""TRAM with no settling, for tables and series: one layer of sign neurons, trained in batches."""
