"""TRAM for strings that have one label, at their end. See docs/guide/automata.md."""
