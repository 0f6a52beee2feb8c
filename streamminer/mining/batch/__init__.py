"""One-time mining of a whole log with the classic algorithms."""
