"""From the agent's text to the pieces that a platform takes."""
