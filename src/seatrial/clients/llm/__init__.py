"""Chat models. Start at `model.Model.complete`."""
