"""Shows run records and trials: in the terminal, and as Markdown, JUnit and HTML."""
