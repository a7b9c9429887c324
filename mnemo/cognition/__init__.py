"""The cognitive model: writing, the inbox, strength and consolidation."""
