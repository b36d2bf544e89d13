"""The systems that the paper compares FFF-NER with."""
