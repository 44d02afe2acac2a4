"""Expected values, written independently of the package, on mpmath and SciPy."""
