"""The inference engines, one per file. ``registry.py`` finds every public ``Engine`` here."""
