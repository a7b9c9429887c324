"""Whether the home is in order, and putting right what can be derived again."""
