"""The generator route: prompts, typed answers and their effects, and the paper's profile."""
