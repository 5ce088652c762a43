"""The HTTP door, and the queue behind it."""
