"""FFF-NER for masked language models: a span is judged from two masks written around it."""
