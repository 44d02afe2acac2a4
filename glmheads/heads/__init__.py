"""Output layers: one pure core, and a thin shell for each Flax API."""
