"""A few layers of each model at their true widths, with random weights."""
