"""One trial from start to grade, launched or attached."""
