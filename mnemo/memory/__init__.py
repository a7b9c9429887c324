"""The life of a memory: writing, the inbox, strength, consolidation, forgetting and purging."""
