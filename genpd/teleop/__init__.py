"""`Vehicle` and `Operator`: the two ends of a link, and their sockets."""
