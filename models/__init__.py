"""Small trained models, each with a card and the recipe that made it."""
