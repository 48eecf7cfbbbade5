"""What every layer shares: array types, compilation, threads and elementary functions."""
