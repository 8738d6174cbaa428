"""Reading an SVG file into the strokes that a browser would show."""
