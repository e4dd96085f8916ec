"""Run records shown as a table, Markdown, JUnit and HTML."""
