"""The constraint language: expressions, events, statistics and statements about them."""
