"""What a solve gives back: plain data, and ways to show it."""
