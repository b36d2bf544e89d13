"""The FFF-NER paper: a preset for each table and figure, and the published scores."""
