"""The ``labelgraph`` command: argument handling only."""
