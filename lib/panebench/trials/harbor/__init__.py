"""What is special to the trials of Harbor tasks."""
