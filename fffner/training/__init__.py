"""From records to a trained model, and the uses of unlabelled text."""
