"""What tasks, techniques and the trainer meet through: `Task`, its step and the registries."""
