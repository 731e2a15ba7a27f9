"""What Model Garden's configs may hold beyond our own keys."""
