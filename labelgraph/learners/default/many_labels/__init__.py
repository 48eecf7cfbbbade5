"""The default model's distribution over the labels that ``shortlist/`` proposes."""
