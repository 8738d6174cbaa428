"""Tables, strings, motions, forecasts and exports, each beside its rivals."""
