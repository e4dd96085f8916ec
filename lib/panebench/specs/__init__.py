"""YAML in, validated tasks out."""
