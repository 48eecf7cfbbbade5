"""Finding wrong tags, from held-out potentials and a model of how tags slip."""
