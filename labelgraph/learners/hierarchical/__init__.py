"""Methods that follow a hierarchy of the labels."""
