"""Multi-label classification as probabilistic graphical modelling."""
