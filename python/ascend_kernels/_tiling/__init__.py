"""Plans: pure functions from shapes, strides, dtypes and a chip to what a launch needs. No torch."""
