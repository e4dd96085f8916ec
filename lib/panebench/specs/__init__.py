"""Reads YAML specs and Harbor folders into validated tasks."""
