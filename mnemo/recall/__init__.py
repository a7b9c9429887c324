"""From a cue to a reply. Start at `search.py`; `spec/ranking.md` gives the formulas."""
