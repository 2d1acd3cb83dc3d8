"""Evidence: that an answer is optimal, that outcomes must be empty, or that none exists."""
