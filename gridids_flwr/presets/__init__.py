"""The presets, and the way from what a user typed to a whole Config."""
