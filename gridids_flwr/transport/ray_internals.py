"""All that GridIDS takes from the private parts of Ray. tests/test_internals.py watches them."""

DASHBOARD, AUTOSCALER, LOG_RELAY = "start_api_server", "start_monitor", "start_log_monitor"


def do_without(*starters: str) -> None:
    """Keep Ray from starting these processes. No setting does: even with statistics and the
    dashboard off, its server runs, and probes cloud metadata addresses."""
    from ray._private.node import Node

    for starter in starters:
        setattr(Node, starter, lambda *_, **__: None)
