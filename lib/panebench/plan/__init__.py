"""Options and specs in, frozen trials with their keys out."""
