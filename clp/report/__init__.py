"""Text, JSON, SVG and HTML renderings of results."""
