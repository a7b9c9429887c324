"""From a cue to its results."""
