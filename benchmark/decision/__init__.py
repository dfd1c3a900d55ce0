"""From a user's experiment to a decision: the commands `compare` and `evaluate`."""
