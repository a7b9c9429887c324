"""The index of each learned checkout, and the vectors that checkouts share."""
