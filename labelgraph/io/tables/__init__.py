"""What all formats with named columns share, from the header to the schema."""
