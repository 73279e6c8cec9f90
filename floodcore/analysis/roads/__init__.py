"""The road graph and reachability during a flood."""
