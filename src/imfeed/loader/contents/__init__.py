"""What a batch holds: its fields, its checked transforms and targets, its mixing, and stand-ins for bad samples."""
