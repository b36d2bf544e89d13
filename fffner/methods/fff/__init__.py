"""FFF-NER for masked language models: a span is classified from two masks written around it."""
