"""Label Studio's ML backend: it stores annotations as they are made, learns from them, and pre-labels tasks."""
