"""A bundle's config at work: workflows, the engine, and what an output folder remembers."""
