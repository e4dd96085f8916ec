"""`--decide`: runs pairs of trials until a sequential test gives each side a verdict against the first."""
