"""Turns options and specs into frozen trials with their keys."""
