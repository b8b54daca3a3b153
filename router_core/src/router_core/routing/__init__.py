"""From an accepted message to the agent: the dispatcher sends it through the pipeline, then to the bridge."""
