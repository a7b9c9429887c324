"""The opt-in curator: a language model that distils a conversation into memories and a report."""
