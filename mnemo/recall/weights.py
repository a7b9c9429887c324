"""The weights of the ranking, in units of the default model's cosine. The recall benches ablate them."""

FLOOR = 0.35
"""A result that scores less is not returned."""
RELATIVE_FLOOR = 0.5
"""Nor is one with less than this share of the best score of its kind."""

# Meaning
ORDINARY = 0.125
"""The score of a text that is as close to the cue as everyday prompts are."""
BACKGROUND = 1.0
"""How much of the cue's closeness to everyday prompts is discounted."""
CROWDING = 0.8
"""How much is discounted of what a large collection matches by chance, beyond what a small one does."""
SPARSENESS = 0.04
"""Added for each tenfold by which the store is smaller than usual."""
WORDS_ALONE = 0.6
"""Stands in for meaning, times the root of the coverage, where a passage has no vector."""

# The cue's wording
OURS = 0.05
"""It says "we" or "our", so it is about the project."""
AT_HAND = 0.06
"""Taken off when it says "this" or "these", so it is about something that the asker has in view."""
SMALL_TALK = 0.25
"""What is left of the evidence when it only carries the conversation along."""

# Memories
COVERAGE = 0.4
"""Times the cube of the share of the cue's words that are found: all of them mean much, and some little."""
AGREEMENT = 0.1
"""For each rare word found beyond the first. One shared word is usually chance."""
IDENTIFIER = 0.2
"""For a rare identifier, ticket or path found whole."""
TASK = 0.05
"""A task rather than a question: feedback gains this much, and all other memories need this much more."""
WORDS = 0.005
TASK_WORDS = 0.04
"""For each rare word of a question, and of a task. Tasks are worded like the rules that govern them."""
IN_PERIOD = 0.5
"""The share by which a memory gains for being written in the period that the cue names."""

# Turns
TURN_WORDS = 0.45
WINDOW = {-2: 0.6, -1: 0.8, 0: 1.0, 1: 0.5, 2: 0.4}
"""How much a word counts for a turn, by how many turns away it was said."""
ANSWER = 0.8
"""How much of a question's closeness passes to the turn that answers it."""
CONVERSATION = 0.3
"""The share of a turn's meaning that comes from the best turn of its conversation."""
TURN_DISCOUNT = 0.06
"""Talk matches by chance more often than a memory does."""
OWN_PART = 0.26
"""What a turn needs apart from its neighbours, its conversation and its form, to pass any floor."""
KNOWN_SPEAKER = 0.2
"""The cue names someone who speaks in these conversations."""
SPEAKER = 0.18
TURN_IN_PERIOD = 1.2
DATED = 0.25
"""The cue asks when, and the turn says when."""
SUBSTANCE = 0.04
"""Times the logarithm of the turn's length."""
ASKING = 0.08
"""Taken off a turn that ends by asking."""

# Near-ties, which never lift anything over the floor
PROJECT = 0.02
STRENGTH = 0.01
PRIORITY = 0.002
"""For each place in `recall.priority`."""
TENTATIVE = 0.03
"""Taken off what was captured or learned and that nobody has approved."""
HALF_LIFE_DAYS = 90
"""Of the recency that `recall.temporal_weight` multiplies."""

HEAD_START = 0.3
"""By how much a turn or code must beat one of the best three memories to stand before it."""
DEEP = 0.015
"""For each unit of the cross-encoder's logit, under `--deep`."""
