"""The default model: stacking under a CRF."""
