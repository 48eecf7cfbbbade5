"""The review loop: finding wrong tags, and predictions that come with a guarantee."""
