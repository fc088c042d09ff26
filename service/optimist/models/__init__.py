"""What an experiment has learned: the model that its log is folded into, and one learner a file."""
