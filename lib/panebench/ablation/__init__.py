"""`ablate`: finds which sections of a file matter to an agent."""
