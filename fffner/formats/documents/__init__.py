"""Takes the text out of PDF, Word, HTML and mail. Nothing in a document is fetched or run."""
