"""Optuna samplers that learn by reinforcement, from the trials that a study has stored."""
