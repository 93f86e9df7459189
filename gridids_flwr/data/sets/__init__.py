"""The data sets: how each is found, read or generated, and what is publicly known of it."""
