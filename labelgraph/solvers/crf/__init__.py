"""Training conditional random fields: likelihoods, objectives and the trainer."""
