"""Help with annotating: checking annotations, assessing them, and suggesting what to annotate next."""
