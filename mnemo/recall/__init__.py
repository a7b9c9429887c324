"""From a cue to a reply. `remember.py` is the pipeline, and `spec/ranking.md` gives its formulas."""
