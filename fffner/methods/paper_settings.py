"""Settings from the paper that several methods share."""

# The training settings in the paper's Table 5 (Appendix C), for the tagger and for FFF-NER.
TABLE_5 = {"learning_rate": 2e-5, "weight_decay": 0.0, "warmup": 0.0, "freeze_embeddings": False}
