"""What the readers share: from bytes to text, and from tokens, objects and rows to records."""
