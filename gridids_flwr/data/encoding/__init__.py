"""The encoder, from a record to the inputs of a model, and how sites agree on one."""
