"""Model files: saving, loading, checking and migrating them."""
