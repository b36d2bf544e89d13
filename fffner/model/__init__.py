"""A trained model: its folder, card, scoring and export."""
