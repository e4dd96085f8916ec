"""Tests the verifiers themselves, with no model: right answers must pass, and wrong ones fail."""
