"""Files in and out: bytes to records, records to conversations, and results back to a file."""
