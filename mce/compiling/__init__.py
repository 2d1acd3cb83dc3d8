"""From statements on a space to a Program."""
