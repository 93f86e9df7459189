"""Detection over time: the process, sequence and baseline models, their budget and incidents.

NumPy alone, so that a small box runs it.
"""
