"""The agents under test: their profiles, their files, and the hashes of both for a trial's key."""
