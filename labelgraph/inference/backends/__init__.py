"""The representations and inner loops that several engines share."""
